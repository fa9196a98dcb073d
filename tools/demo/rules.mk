.PHONY: demo
demo:
	$(Q)tools/install-packages demo
	$(Q)$(MAKE) --no-print-directory -j$$(nproc) all vgpu
	$(Q)tools/demo/run $(BUILD)
