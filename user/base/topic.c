#include "base/topic.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define PID_MARK "PID "

uint32_t topic_pid(const char *message)
{
	for (const char *text = message; (text = strstr(text, PID_MARK));) {
		text += strlen(PID_MARK);
		if (isdigit((unsigned char)*text))
			return strtoul(text, NULL, 10);
	}
	return 0;
}

/* Labels hold colons and dots too, but not before a blank. */
static bool ends_word(const char *text)
{
	text += strspn(text, ",;:.)");
	return !*text || *text == ' ';
}

bool topic_is_device(const char *message, const char *label)
{
	if (!*label || topic_pid(message))
		return false;
	for (const char *text = message; (text = strstr(text, label)); text++) {
		if ((text == message || strchr(" (", text[-1])) && ends_word(text + strlen(label)))
			return true;
	}
	return false;
}
