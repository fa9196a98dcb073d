# The page holds the JSON report, deflated. HTML=0 leaves it out.
ifndef HTML
HTML := $(call has_header,zlib.h)
endif

ifeq ($(JSON)$(HTML),11)
HTML_TEMPLATE := $(BUILD)/generated/report.html
HTML_MODULES  := $(filter-out %/main.js,$(sort $(wildcard user/output/html/*.js)))

override CPPFLAGS += -DHAVE_HTML -DHTML_TEMPLATE='"$(HTML_TEMPLATE)"'
override LDLIBS += -lz
SOURCES += $(wildcard user/output/html/*.c)

$(HTML_TEMPLATE): $(addprefix user/output/html/,assemble report.html report.css) $(HTML_MODULES) \
		user/output/html/main.js
	@echo "  PAGE    $@"; mkdir -p $(@D)
	$(Q)$^ > $@

$(foreach kind,obj sanitized,$(BUILD)/$(kind)/user/output/html/html.o): $(HTML_TEMPLATE)
endif
