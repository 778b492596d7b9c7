/* The formats that are enforced. Each pattern keeps to the common spellings of its format. */
#include "server/grammar/keywords.h"

#include <string.h>

#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define MULTIPLE_OF_4 "(0[48]|[2468][048]|[13579][26])"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|(\\d\\d" MULTIPLE_OF_4 "|" MULTIPLE_OF_4 "00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"
#define DURATION_TIME "T(\\d+H(\\d+M(\\d+S)?)?|\\d+M(\\d+S)?|\\d+S)"
#define DURATION_DATE "(\\d+D|\\d+M(\\d+D)?|\\d+Y(\\d+M(\\d+D)?)?)"
#define LABEL "[a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*"
#define HOST LABEL "(\\." LABEL ")*"
#define MAIL_ATOM "[\\w!#$%&'*+/=?^`{|}~-]+"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define GROUPS(count) "(" GROUP "(:" GROUP "){0," #count "})?"
#define URI_TEXT(more) "([\\w.~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define URI_PATH "(/" URI_TEXT(":@/") "*)?"
#define URI_AUTHORITY "(" URI_TEXT(":") "*@)?" URI_TEXT("") "*(:\\d*)?"

static const struct {
    const char *name;
    const char *pattern;
} formats[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(" DURATION_DATE "(" DURATION_TIME ")?|" DURATION_TIME "|\\d+W)$"},
    {"email", "^" MAIL_ATOM "(\\." MAIL_ATOM ")*@" LABEL "\\." HOST "$"},
    {"hostname", "^" HOST "$"},
    {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
    {"ipv6",
     "^(" GROUP "(:" GROUP "){7}|::" GROUPS(6) "|" GROUP "::" GROUPS(5) "|(" GROUP ":){2}:" GROUPS(
         4) "|(" GROUP
            ":){3}:" GROUPS(3) "|(" GROUP ":){4}:" GROUPS(2) "|(" GROUP ":){5}:" GROUPS(
                1) "|(" GROUP ":){6}:" GROUPS(0) "|(" GROUP ":){7}:)$"},
    {"uri", "^[a-zA-Z][a-zA-Z0-9+.-]*:(//" URI_AUTHORITY URI_PATH "|/?" URI_TEXT(
                ":@") "+" URI_PATH ")(\\?" URI_TEXT(":@/?") "*)?(#" URI_TEXT(":@/?") "*)?$"},
    {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
};

const char *format_pattern(const char *format)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcmp(format, formats[i].name) == 0) {
            return formats[i].pattern;
        }
    }
    return NULL;
}
