"""In a real browser: interventions on the timeline, and what a classifier doubts."""

from playwright.sync_api import expect

from rig.episode.labels import Prediction, Span, add_label, new_label
from tests.support.exported import PASSED
from tests.support.review_page import status
from tests.support.reviewed import flagged

S = 10**9


def test_interventions_are_shown_and_corrected(visit, serve, tmp_path):
    (episode,) = flagged(tmp_path, source="policy")
    start_ns, steps_ns = episode.metadata.start_ns, episode.steps.t_ns.tolist()
    for mark, at_s in (("intervention", 0.5), ("intervention", 1.5), ("intervention_end", 4)):
        add_label(episode.path, new_label("mark", mark, None, t_ns=start_ns + int(at_s * S)))
    marked = status(episode).interventions
    page = visit(serve().address)
    page.shows(episode)
    spans = page.at(".span.intervention")
    expect(spans).to_have_text(["intervention without an end", "intervention"])

    page.seek(2)
    page.press("x", "t", "Shift+ArrowRight", "c")
    page.says("The intervention is half marked")
    page.press("t")
    page.saved("intervention 2.00 to 3.00 s")
    assert status(episode).interventions == [marked[0], Span(steps_ns[60], steps_ns[90])]
    page.press("Home", "g", "g", "x")  # past the finding, to the mark
    expect(spans).to_have_text(["intervention"])
    page.press("z", "z", "z")
    expect(page.at("#history li.undone")).to_have_count(3)
    assert status(episode).interventions == marked


def test_a_reviewers_outcome_ends_the_classifiers_doubt(visit, serve, tmp_path):
    (uncertain,) = flagged(tmp_path, qa=PASSED, source="policy", outcome=None)
    contradicted, agreed = flagged(tmp_path, 2, 1, qa=PASSED)
    for episode, prediction in (
        (uncertain, Prediction(None, 0.6, "uncertain")),
        (contradicted, Prediction("failure", 0.02)),
        (agreed, Prediction("success", 0.99)),
    ):
        add_label(episode.path, new_label("prediction", prediction, "a model"))
    assert status(contradicted).usable and not status(agreed).awaiting_review
    page = visit(serve().address)
    page.shows(contradicted)
    expect(page.at("#details")).to_contain_text("2% likely a success")
    page.press("a")
    page.shows(uncertain)
    page.press("f", "a")
    expect(page.at("#empty")).to_have_text("The queue is empty.")
    assert [status(one).outcome for one in (contradicted, uncertain)] == ["success", "failure"]
    assert status(contradicted).reviewers == ["ann"] and not status(contradicted).conflicts
