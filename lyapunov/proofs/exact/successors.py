"""Following the queries of a method from one step to the next."""

from ..kernel.claims import Moment
from ..kernel.forms import Query, queries_behind


def is_explicit(query: Query) -> bool:
    """Whether its position is a formula in the state, so that an energy can use it."""
    return not any(inner in queries_behind([inner.position]) for inner in queries_behind([query.position]))


def fresh_and_remembered(moment: Moment) -> tuple[list[Query], dict[Query, tuple[Query, int]]]:
    """The queries that a step has to ask, and those that will be another one after so many steps."""
    asked = moment.system.queries
    remembered = {query: later for query in asked if (later := _becomes(moment, query))}
    return [query for query in asked if query not in remembered], remembered


def _becomes(moment: Moment, query: Query) -> tuple[Query, int] | None:
    later: Query | None = query
    for delay in range(1, len(moment.system.update) + 1):
        if later is None or not is_explicit(later) or (delay > 1 and queries_behind([later.position])):
            break
        later = moment.next.query(later)
        if later is not None and later in moment.system.queries:
            return None if later is query else (later, delay)
    return None
