"""Finding mentions, and choosing among them by rule. No network is involved."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from models import tokenizer
from models.bundle import Spec, Targets, Widths
from models.examples import Query
from models.features.featurizer import Featurizer
from models.features.lexicon import RESERVED_WORDS
from models.references import choice, names, numbers, spelling
from models.references.mentions import Kind
from models.schema import Item, Slot

NOUNS = {"film": ("Movie",), "movie": ("Movie",), "book": ("Book",)}
TARGETS = Targets(slots={"name": ("Movie",), "ordinal": ()}, nouns=NOUNS)
FEATURIZE = Featurizer(Spec("match", Widths(), (), (), ("Book", "Movie"), RESERVED_WORDS, targets=TARGETS))


def films(*names):
    return tuple(Item(name, "Movie", name) for name in names)


def meant(text, screen):
    """The ids of the surest mention's items, found as serving finds them: in a batch."""
    mentions = FEATURIZE([Query("play heat", films("Heat")), Query(text, screen)]).mentions.get(1, [])
    surest = choice.surest(mentions)
    return [screen[n].id for n in surest.items] if surest else []


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("Amélie", "AMELIE"),
        ("Mission: Impossible", "mission impossible"),
        ("Spider-Man", "spiderman"),
        ("Ghostbusters", "ghost busters"),
        ("E.T.", "et"),
        ("KFC", "k f c"),
        ("S.W.A.T.", "swat"),
        ("YMCA", "y m c a"),
        ("Ocean's Eleven", "oceans 11"),
        ("12 Angry Men", "twelve angry men"),
        ("Rocky II", "rocky two"),
        ("Rocky V", "rocky 5"),
        ("1984", "nineteen eighty four"),
        ("2001: A Space Odyssey", "two thousand and one a space odyssey"),
        ("20,000 Leagues", "twenty thousand leagues"),
        ("Agent 007", "agent double oh seven"),
        ("The 39th Step", "the thirty ninth step"),
        ("Dr. Strangelove", "doctor strangelove"),
        ("Kill Bill: Volume 1", "kill bill vol one"),
        ("Fast & Furious", "fast and furious"),
        ("The Hobbit", "hobbit"),
        ("Drive", "drive"),
        ("It", "it"),
        ("This Is Us", "this is us"),
        ("東京物語", "東京物語"),
    ],
)
def test_a_whole_name_however_it_is_written(name, said):
    screen = films("Heat", name, "Alien")
    (found,) = FEATURIZE([Query(f"play {said} please", screen)]).mentions[0]
    assert found == (1, len(tokenizer.tokens(said)), Kind.NAME, (1,))


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("Dune", "doon"),
        ("Jane Eyre", "jane air"),
        ("WALL-E", "wally"),
        ("The Dark Knight", "the dark night"),
        ("Oppenheimer", "open hymer"),
        ("Interstellar", "intersteller"),
        ("Gladiator", "gladiators"),
        ("Toy Story 4", "toy story for"),
        ("Rocky Balboa", "the rocky one"),
        ("Harry Potter and the Goblet of Fire", "the potter goblet one"),
    ],
)
def test_a_name_that_was_misheard_or_cut_short(name, said):
    assert meant(f"play {said}", films("Heat", name, "Harry Potter and the Lost Sock")) == [name]


@pytest.mark.parametrize(
    ("said", "wanted"),
    [
        ("rocky", ["Rocky"]),
        ("rocky two", ["Rocky II"]),
        ("the rematch", ["Rocky II"]),
        ("the toy story one", ["Toy Story 2", "Toy Story 3"]),
        ("toy story three", ["Toy Story 3"]),
        ("toy story nine", []),
        ("the twenty first toy story", []),
        ("the last toy story", ["Toy Story 3"]),
        ("the second toy story", ["Toy Story 3"]),
        ("the one after rocky two", ["Toy Story 2"]),
        ("the one before rocky", []),
        ("rocky no wait toy story two", ["Toy Story 2"]),
        ("the rockery", []),
    ],
)
def test_names_that_share_words(said, wanted):
    sequel = Item("Rocky II", "Movie", "Rocky II", aliases=("The Rematch",))
    assert meant(f"play {said}", (*films("Rocky"), sequel, *films("Toy Story 2", "Toy Story 3"))) == wanted


MIXED = tuple(
    Item(str(n), item_type, f"Title {'abcdefg'[n - 1] * 5}", focused=n == 3)
    for n, item_type in enumerate(
        ["Movie", "Book", "Movie", "Onscreen_Recipe", "Book", "Onscreen_Recipe", "Movie"], 1
    )
)


@pytest.mark.parametrize(
    ("said", "position"),
    [
        ("the second one", 2),
        ("the 4th", 4),
        ("number three", 3),
        ("number to", 2),
        ("#6", 6),
        ("option 5", 5),
        ("five", 5),
        ("one", 1),
        ("the top one", 1),
        ("the middle one", 4),
        ("the last one", 7),
        ("the second to last one", 6),
        ("next to last", 6),
        ("the last but one", 6),
        ("the one before the last", 6),
        ("the third one from the bottom", 5),
        ("the second from the top", 2),
        ("the next one", 4),
        ("the previous one", 2),
        ("the one above", 2),
        ("the one right after this", 4),
        ("the one on the right", 7),
        ("it right now", 3),
        ("the second book", 5),
        ("the second um book", 5),
        ("book number one", 2),
        ("the last book", 5),
        ("the second to last film", 3),
        ("the second recipe", 6),
        ("this one", 3),
        ("it", 3),
        ("that film", 3),
        ("the first one no the fourth one", 4),
        ("the eighth one", None),
        ("number zero", None),
        ("number two thousand", None),
        ("number 1,000", None),
        ("number one twenty", None),
        ("ﷺ the second one", 2),
        ("the twenty first one", None),
        ("the third book", None),
    ],
)
def test_positions(said, position):
    assert meant(f"open {said}", MIXED) == ([str(position)] if position else [])


def test_every_position_up_to_a_hundred_in_words_and_digits():
    screen = tuple(Item(str(n), "Book", "Untitled") for n in range(1, 101))
    for n in range(1, 101):
        ordinal = numbers.ordinal(n, " ")
        for said in (
            f"the {ordinal} one",
            f"the {n}{ordinal[-2:]}",
            f"number {numbers.cardinal(n, ' ')}",
            f"number {n}",
        ):
            assert meant(f"open {said}", screen) == [str(n)], said


@pytest.mark.parametrize(
    ("said", "wanted"),
    [
        ("first man", "First Man"),
        ("the last one", "The Last One"),
        ("three", "Three"),
        ("the first one", "Heat"),
        ("number three", "The Last One"),
        ("the second one", "First Man"),
    ],
)
def test_a_title_that_looks_like_a_position_is_a_title(said, wanted):
    assert meant(f"play {said}", films("Heat", "First Man", "The Last One", "Three", "One")) == [wanted]


def test_a_pronoun_needs_a_focus_or_a_single_item():
    assert meant("play it", films("Heat")) == ["Heat"]
    assert meant("play it", films("Heat", "Alien")) == []


def test_a_noun_or_the_intent_settles_a_name_that_two_types_have():
    screen = (Item("film", "Movie", "Dune"), Item("book", "Book", "Dune"))
    assert meant("open the dune book", screen) == ["book"]
    (both,) = FEATURIZE.find("read dune", screen)
    known = ("Book", "Movie")
    assert choice.referent(both, screen, ["Book"], known).position == 2
    assert choice.referent(both, screen, known, known) is None
    assert choice.referent(both, screen, ["Song"], known) is None


@pytest.mark.parametrize(
    ("text", "slot", "is_meant"),
    [
        ("book the 2nd", ("ordinal", 9, 12), True),
        ("book the 2nd", ("date", 5, 12), False),
        ("play alien", ("name", 5, 10), True),
        ("play alien nation", ("name", 5, 17), False),
    ],
)
def test_the_rule_passes_over_a_piece_of_a_slot(text, slot, is_meant):
    label, start, end = slot
    mentions = FEATURIZE.find(text, films("Heat", "Alien"))
    assert bool(choice.by_rule(mentions, text, [Slot(label, "", start, end, 1)], TARGETS)) == is_meant


WORDS = "the one to last first 2 00 007 21st twenty hundred # it this book after ' um \0 ii ² ٣ 東".split()
phrases = st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join) | st.text(max_size=20)


@given(
    phrases,
    st.lists(
        st.builds(
            Item,
            st.just("i"),
            st.sampled_from(["Book", "?"]),
            phrases,
            st.none() | st.lists(phrases, max_size=2).map(tuple),
            st.booleans(),
        ),
        max_size=4,
    ),
)
def test_mentions_lie_within_the_text_and_the_screen_and_never_overlap(text, screen):
    for found in (FEATURIZE.find(text, screen), FEATURIZE([Query(text, screen)]).mentions.get(0, [])):
        covered = [token for mention in found for token in range(mention.first, mention.last + 1)]
        assert covered == sorted(set(covered))
        assert set(covered) <= set(range(len(tokenizer.tokens(text))))
        assert all(0 <= n < len(screen) for mention in found for n in mention.items)


def test_triage_loses_hardly_any_referent_that_a_full_search_finds(generated):
    def has_referent(example, mentions):
        return any(example.screen[n].id == example.referent for mention in mentions for n in mention.items)

    in_batch = FEATURIZE(generated).mentions
    findable = [n for n, e in enumerate(generated) if has_referent(e, FEATURIZE.find(e.text, e.screen))]
    lost = [n for n in findable if not has_referent(generated[n], in_batch.get(n, []))]
    assert len(findable) > 800
    assert len(lost) <= len(findable) // 200


def test_the_quick_check_of_a_name_passes_whatever_a_search_finds(generated):
    """Each name is tried with every request near it, most of which have nothing to do with it."""
    passed = refused = 0
    for example, other in zip(generated * 2, generated + generated[::-1], strict=True):
        words = list(map(spelling.spell, tokenizer.tokens(example.text)))
        spelled, heard = names.EndToEnd(words), names.EndToEnd(list(map(spelling.sound, words)), merge=True)
        assert heard.text == names.merged(heard.tokens)
        for item in other.screen or ():
            may_match = names.may_match(item.name, spelled.text, heard.text)
            assert may_match or not names.matches(item.name, spelled, heard, [False] * (len(words) + 1))
            passed, refused = passed + may_match, refused + (not may_match)
    assert min(passed, refused) > 1000


def test_requests_that_share_a_screen_find_only_their_own_mentions():
    screen = (*films("Heat", "Alien"), Item("c", "Movie", "Se7en", aliases=("Seven Sins",)))
    requests = [Query(text, screen) for text in ("play alien", "hello", "play seven sins", "play heat")]
    found = FEATURIZE([*requests, Query("play alien", films("Rocky"))]).mentions
    assert {row: [m.items for m in each] for row, each in found.items()} == {0: [(1,)], 2: [(2,)], 3: [(0,)]}
