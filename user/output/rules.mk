# Tracing needs neither library. JSON=0 or CSV=0 leaves one out even where it is installed.
ifndef JSON
JSON := $(call has_header,jansson.h)
endif
ifndef CSV
CSV := $(call has_header,csv.h)
endif

ifeq ($(JSON),1)
override CPPFLAGS += -DHAVE_JSON
override LDLIBS += -ljansson
else
SOURCES := $(filter-out user/output/json% user/output/%_json.c,$(SOURCES))
endif

ifeq ($(CSV),1)
override CPPFLAGS += -DHAVE_CSV
override LDLIBS += -lcsv
else
SOURCES := $(filter-out user/output/csv.c,$(SOURCES))
endif
