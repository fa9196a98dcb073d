# A HIP program is compiled once, and linked against every runtime at hand.

HIPCC    ?= hipcc
GPU_ARCH ?= gfx90a

compile_hip = @echo "  HIPCC   $<"; mkdir -p $(@D); \
	$(HIPCC) --offload-arch=$(GPU_ARCH) -O2 -Wall -Werror -fPIC -c $< -o $@
link_hip = $(Q)mkdir -p $(@D); $(CXX) $< -pthread -lamdhip64 -o $@
ROCM6_LDFLAGS = -L$(ROCM6)/lib -Wl,-rpath,$(ROCM6)/lib

WORKLOADS += $(BUILD)/workloads/rocm-5.2.3/mix
WORKLOADS += $(if $(wildcard $(ROCM6)/lib),$(BUILD)/workloads/rocm-6.3.3/mix)

$(BUILD)/workloads/mix.o: tests/workloads/mix.hip tests/workloads/check.h
	$(compile_hip)
$(BUILD)/workloads/rocm-5.2.3/mix: $(BUILD)/workloads/mix.o
	$(link_hip)
$(BUILD)/workloads/rocm-6.3.3/mix: $(BUILD)/workloads/mix.o
	$(link_hip) $(ROCM6_LDFLAGS)
