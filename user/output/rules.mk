# Tracing needs none of the libraries. JSON=0, CSV=0 or PERFETTO=0 leaves one out even where it is installed.
ifndef JSON
JSON := $(call has_header,jansson.h)
endif
ifndef CSV
CSV := $(call has_header,csv.h)
endif
PROTOC_C ?= protoc-c
ifndef PERFETTO
PERFETTO := $(and $(shell command -v $(PROTOC_C)),$(call has_header,protobuf-c/protobuf-c.h))
endif

SOURCES += $(wildcard user/output/table/*.c) $(addprefix user/output/export/,export.c lanes.c)

ifeq ($(JSON),1)
override CPPFLAGS += -DHAVE_JSON
override LDLIBS += -ljansson
SOURCES += $(wildcard user/output/json/*.c)
endif
include user/output/html/rules.mk

ifeq ($(CSV),1)
override CPPFLAGS += -DHAVE_CSV
override LDLIBS += -lcsv
SOURCES += $(wildcard user/output/csv/*.c) user/output/export/csv.c
endif

ifeq ($(PERFETTO),1)
override CPPFLAGS += -DHAVE_PERFETTO
override LDLIBS += -lprotobuf-c
PERFETTO_SOURCES := $(wildcard user/output/export/perfetto*.c) $(BUILD)/generated/perfetto.pb-c.c
SOURCES += $(PERFETTO_SOURCES)

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: user/output/export/%.proto
	@echo "  PROTOC  $<"; mkdir -p $(@D)
	$(Q)$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(foreach kind,obj sanitized,$(PERFETTO_SOURCES:%.c=$(BUILD)/$(kind)/%.o)): \
	$(BUILD)/generated/perfetto.pb-c.h
endif
