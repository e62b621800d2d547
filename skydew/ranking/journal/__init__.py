"""The journal: a folder of JSON lines that say what was ranked, and what travellers did with it."""

from skydew.ranking.journal.folder import SEGMENTS, segments
from skydew.ranking.journal.joining import Joined
from skydew.ranking.journal.lines import Event, EventLine, SearchLine, event_lines, search_line

__all__ = ["SEGMENTS", "Event", "EventLine", "Joined", "SearchLine", "event_lines", "search_line", "segments"]
