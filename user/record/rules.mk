# Tracing needs no importer. CSV_IMPORT=0 or OTF2=0 leaves one out even where its libraries are there.
ifndef CSV_IMPORT
CSV_IMPORT := $(and $(call has_header,csv.h),$(call has_header,zlib.h))
endif
# Version 3 changed the callbacks, and is the first that Score-P's HIP support writes.
ifndef OTF2
OTF2 := $(shell $(CC) $(CPPFLAGS) -dM -E -include otf2/otf2.h -x c /dev/null 2>/dev/null | \
	grep -c 'define OTF2_VERSION_MAJOR 3')
endif

IMPORT_SOURCES := $(wildcard user/record/import/*.c)

ifeq ($(CSV_IMPORT),1)
override CPPFLAGS += -DHAVE_CSV_IMPORT
override LDLIBS += -lcsv -lz
else
IMPORT_SOURCES := $(filter-out user/record/import/csv_%,$(IMPORT_SOURCES))
endif

ifeq ($(OTF2),1)
override CPPFLAGS += -DHAVE_OTF2
SOURCES += $(wildcard user/output/export/otf2*.c)
# Debian renames the library.
override LDLIBS += $(if $(filter /%,$(shell $(CC) -print-file-name=libopen-trace-format2.so)), \
	-lopen-trace-format2,-lotf2)
else
IMPORT_SOURCES := $(filter-out user/record/import/otf2_%,$(IMPORT_SOURCES))
endif

SOURCES += $(IMPORT_SOURCES)
