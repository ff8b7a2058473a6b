// Parse the common forms of ISO 8601, such as 2024-01-31T12:30:59.25+01:00. The rules are in
// columns/times.py.

#include "kernel.h"

// Take a number of exactly `digits` digits. Fail if it is above `most`.
INLINE bool take_number(Bytes *rest, size_t digits, int64_t most, int64_t *number) {
    Bytes taken;
    if (!take_bytes(rest, digits, &taken))
        return false;
    *number = 0;
    for (size_t at = 0; at < digits; at++) {
        if (taken.data[at] < '0' || taken.data[at] > '9')
            return false;
        *number = *number * 10 + taken.data[at] - '0';
    }
    return *number <= most;
}

// Take a date, as days since 1970.
static bool take_date(Bytes *rest, int64_t *days) {
    static const int64_t before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    int64_t year, month, day;
    if (!take_number(rest, 4, 9999, &year) || !take_byte(rest, '-') || !take_number(rest, 2, 12, &month) ||
        !take_byte(rest, '-') || !take_number(rest, 2, 31, &day) || year < 1000 || !month || !day)
        return false;
    bool is_leap = year % 4 == 0 && (year % 100 || year % 400 == 0);
    int64_t past = year - 1, leap_days = past / 4 - past / 100 + past / 400 + (is_leap && month > 2);
    *days = 365 * past + leap_days + before[month - 1] + day - 1 - 719162; // from the year 1 to 1970
    return day <= before[month] - before[month - 1] + (is_leap && month == 2);
}

// Take hours and minutes, as minutes.
static bool take_clock(Bytes *rest, int64_t *minutes) {
    int64_t hours;
    if (!take_number(rest, 2, 23, &hours) || !take_byte(rest, ':') || !take_number(rest, 2, 59, minutes))
        return false;
    *minutes += 60 * hours;
    return true;
}

// Take seconds and up to six digits of their fraction, as microseconds.
static bool take_seconds(Bytes *rest, int64_t *time) {
    int64_t unit = 1000000;
    if (!take_number(rest, 2, 59, time))
        return false;
    *time *= unit;
    if (!take_byte(rest, '.'))
        return true;
    for (; unit > 1 && rest->size && *rest->data >= '0' && *rest->data <= '9'; take_byte(rest, *rest->data))
        *time += (*rest->data - '0') * (unit /= 10);
    return unit < 1000000;
}

// Read all that follows a time of day, as the minutes by which its zone is ahead of UTC.
static bool read_zone(Bytes rest, int64_t *minutes) {
    *minutes = 0;
    if (!rest.size || take_byte(&rest, 'Z'))
        return !rest.size;
    int64_t sign = take_byte(&rest, '+') ? 1 : take_byte(&rest, '-') ? -1 : 0;
    if (!sign)
        return rest.size == 4 && !memcmp(rest.data, " UTC", 4);
    if (!take_clock(&rest, minutes))
        return false;
    *minutes *= sign;
    return !rest.size;
}

bool parse_time(Bytes cell, uint64_t *bits) {
    int64_t days, minutes = 0, microseconds = 0, zone = 0;
    if (!take_date(&cell, &days))
        return false;
    if (cell.size) {
        if (!(take_byte(&cell, 'T') || take_byte(&cell, ' ')) || !take_clock(&cell, &minutes))
            return false;
        if ((take_byte(&cell, ':') && !take_seconds(&cell, &microseconds)) || !read_zone(cell, &zone))
            return false;
    }
    *bits = (uint64_t)((days * 24 * 60 + minutes - zone) * 60000000 + microseconds);
    return true;
}
