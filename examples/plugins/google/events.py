"""The primary calendar. Google ends an all-day event on the day after; the tools, on its last."""

from datetime import date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from account import Account
from gateway_sdk import PluginError
from transport import Json

EVENTS_URL = "https://www.googleapis.com/calendar/v3/calendars/primary/events"
DAY = timedelta(days=1)
HOUR = timedelta(hours=1)


def upcoming(account: Account, limit: int) -> tuple[list[Json], bool]:
    now = datetime.now(timezone.utc).isoformat(timespec="seconds")
    query = {"timeMin": now, "singleEvents": "true", "orderBy": "startTime"}
    found, more = account.collect(EVENTS_URL, query, "items", limit)
    return [describe(event) for event in found], more


def create(account: Account, event: Json) -> Json:
    return describe(account.post(EVENTS_URL, event))


def span(start: str, end: str, zone_name: str) -> Json:
    """An event's `start` and `end`, as Google takes them."""
    if end and is_date(start) != is_date(end):
        raise PluginError("start and end must be two dates or two times.")
    try:
        return whole_days(start, end) if is_date(start) else hours(start, end, zone_name)
    except (ValueError, OverflowError) as error:
        raise PluginError(
            f"{error}. Write a date as 2030-05-17, a time as 2030-05-17T09:30."
        ) from None


def is_date(text: str) -> bool:
    return len(text) <= len("YYYY-MM-DD")


def whole_days(start: str, end: str) -> Json:
    first, last = date.fromisoformat(start), date.fromisoformat(end or start)
    if last < first:
        raise PluginError("end must not be before start.")
    return {"start": {"date": first.isoformat()}, "end": {"date": (last + DAY).isoformat()}}


def hours(start: str, end: str, zone_name: str) -> Json:
    zone = find_zone(zone_name) if zone_name else None
    begins = parse_time(start, zone)
    ends = parse_time(end, zone) if end else begins + HOUR
    if ends <= begins:
        raise PluginError("end must be after start.")
    named = {"timeZone": zone_name} if zone else {}
    return {
        "start": {"dateTime": begins.isoformat(timespec="seconds")} | named,
        "end": {"dateTime": ends.isoformat(timespec="seconds")} | named,
    }


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise PluginError(f"Unknown time_zone {name!r}. Give one like Europe/Lisbon.") from None


def parse_time(text: str, zone: ZoneInfo | None) -> datetime:
    """Its offset is fixed, so that sums and comparisons hold across a change of the clocks."""
    written = datetime.fromisoformat(text.replace("Z", "+00:00"))  # Python 3.10 reads no Z.
    if written.tzinfo:
        return written
    if zone is None:
        raise PluginError(f"{text} has no offset. Add one, or give the user's time_zone.")
    local = written.replace(tzinfo=zone).astimezone(timezone.utc).astimezone(zone)
    if local.replace(tzinfo=None) != written:
        raise PluginError(f"The clocks of {zone} skip {text}. Choose another time.")
    return datetime.fromisoformat(local.isoformat())


def describe(event: Json) -> Json:
    start, end = event["start"], event["end"]
    if "date" in start:
        last = date.fromisoformat(end["date"]) - DAY
        times = {"start": start["date"], "end": last.isoformat()}
    else:
        times = {"start": start["dateTime"], "end": end["dateTime"]}
    details = {key: event[key] for key in ("summary", "location", "htmlLink") if key in event}
    return details | times
