# Each HIP program is compiled once and linked against every runtime at hand.

HIPCC    ?= hipcc
GPU_ARCH ?= gfx90a
HIP_WORKLOADS := mix

WORKLOADS += $(HIP_WORKLOADS:%=$(BUILD)/workloads/rocm-5.2.3/%)
WORKLOADS += $(if $(wildcard $(ROCM6)/lib),$(HIP_WORKLOADS:%=$(BUILD)/workloads/rocm-6.3.3/%))

$(HIP_WORKLOADS:%=$(BUILD)/workloads/%.o): $(BUILD)/workloads/%.o: tests/workloads/%.hip tests/workloads/check.h
	@echo "  HIPCC   $<"; mkdir -p $(@D)
	$(Q)$(HIPCC) --offload-arch=$(GPU_ARCH) -O2 -Wall -Werror -fPIC -c $< -o $@

$(HIP_WORKLOADS:%=$(BUILD)/workloads/rocm-5.2.3/%): $(BUILD)/workloads/rocm-5.2.3/%: $(BUILD)/workloads/%.o
	$(Q)mkdir -p $(@D); $(CXX) $< -pthread -lamdhip64 -o $@

$(HIP_WORKLOADS:%=$(BUILD)/workloads/rocm-6.3.3/%): $(BUILD)/workloads/rocm-6.3.3/%: $(BUILD)/workloads/%.o
	$(Q)mkdir -p $(@D); $(CXX) $< -pthread -L$(ROCM6)/lib -Wl,-rpath,$(ROCM6)/lib -lamdhip64 -o $@
