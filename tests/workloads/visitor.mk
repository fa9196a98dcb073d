VISITOR := $(BUILD)/workloads/rocm-5.2.3/libvisitor.so
WORKLOADS += $(VISITOR)

$(VISITOR): tests/workloads/visitor.c
	@echo "  CC      $<"; mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) -shared -fPIC $< -lhsa-runtime64 -o $@
