import pytest
from msgspec.structs import replace

from models.errors import UserError
from models.schema import Prediction
from stream.core.events import Utterance
from stream.core.join import ScreenLookup
from stream.core.routing import Route, Router, parse_routes
from stream.settings import Settings


def test_the_first_match_wins_and_the_unsure_and_unmatched_fall_back(starter):
    routes = parse_routes('[play]\nintents = ["Play*"]\n[movies]\nintents = ["*<Movie>", "a.c", "Out*"]')
    cases = {
        ("PlayAction<Movie>", 0.9): "play",
        ("ChooseAction<Movie>", 0.5): "movies",
        ("ChooseAction<Movie>", 0.49): "fallback",
        ("abc", 0.9): "fallback",
        ("OutOfScope", 0.9): "fallback",
    }
    router = Router(routes, "m", replace(starter.spec, intents=tuple(i for i, _ in cases), threshold=0.5))
    request = ScreenLookup(0).in_doubt(Utterance("u", "d", 0, "", None, 0, 0))
    events = router.intent_events([request] * len(cases), [Prediction(*case, (), None) for case in cases])
    assert {(event.intent, event.confidence): event.route for event in events} == cases


def test_the_default_table_routes_all_that_the_starter_can_settle(starter):
    router = Router(Settings().load_routes(), starter.name, starter.spec)
    assert router.unrouted == []
    unsettled = Router(Settings().load_routes() | {"fallback": Route()}, starter.name, starter.spec).unrouted
    assert sorted(unsettled) == ["ChooseAction<Thing>", "PlayAction<Thing>"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('["my route"]\nintents = []', "cannot name a topic"),
        ("[a]\nintent = []", "route 'a'.*unknown field `intent`"),
        ('[a]\nintents = "Play*"', "route 'a'.*Expected `array`"),
        ("[a", "line 1|end of document"),
    ],
)
def test_a_bad_table_is_refused_with_its_mistake(tmp_path, table, message):
    (tmp_path / "routes.toml").write_text(table, encoding="utf-8-sig")
    with pytest.raises(UserError, match=message):
        Settings(routes=str(tmp_path / "routes.toml")).load_routes()
