WORKLOADS += $(addprefix $(BUILD)/workloads/rocm-5.2.3/,libroctx64.so kokkos)

$(BUILD)/workloads/rocm-5.2.3/libroctx64.so: tests/workloads/roctx.c
	$(Q)mkdir -p $(@D); $(CC) $(CPPFLAGS) $(CFLAGS) -shared -fPIC $< -o $@

$(BUILD)/workloads/rocm-5.2.3/kokkos: tests/workloads/kokkos.cpp tests/workloads/check.h
	@echo "  CXX     $@"; mkdir -p $(@D)
	$(Q)$(CXX) -Wall -Werror -D__HIP_PLATFORM_AMD__ -isystem /usr/include/trilinos $< \
		-ltrilinos_kokkoscore -lamdhip64 -o $@
