SOURCES += $(wildcard user/capture/*/*.c)

ifeq ($(BPF),0)
SOURCES := $(filter-out user/capture/probes.c user/capture/probe_cost.c,$(SOURCES))
else
SOURCES := $(filter-out user/capture/probes_absent.c,$(SOURCES))
override LDLIBS += -lbpf

SKELETON   := $(BUILD)/generated/trace.skel.h
# From clang 20 the default is v3, whose atomic addition needs Linux 5.12.
BPF_CFLAGS := -target bpf -mcpu=v1 -D__TARGET_ARCH_x86 -D__x86_64__ -Ibpf -Ivmlinux \
	-idirafter /usr/include/$(shell { $(CC) -print-multiarch; } 2>/dev/null || true)

$(BUILD)/generated/trace.bpf.o: bpf/trace.bpf.c $(wildcard bpf/*.h) vmlinux/kernel_types.h
	@echo "  BPF     $<"; mkdir -p $(@D)
	@command -v $(CLANG) >/dev/null && command -v $(BPFTOOL) >/dev/null || { echo \
		"The probes need clang and bpftool. Install them, or run: make BPF=0" >&2; exit 1; }
	$(Q)$(CLANG) $(BPF_CFLAGS) -O2 -g -Wall $(if $(WERROR),-Werror) -c $< -o $@

# bpftool's linker drops the DWARF and keeps the BTF.
$(SKELETON): $(BUILD)/generated/trace.bpf.o
	$(Q)$(BPFTOOL) gen object $(<:.bpf.o=.linked.o) $<
	$(Q)$(BPFTOOL) gen skeleton $(<:.bpf.o=.linked.o) name trace_bpf > $@

$(BUILD)/obj/user/capture/probes.o $(BUILD)/sanitized/user/capture/probes.o: $(SKELETON)
endif
