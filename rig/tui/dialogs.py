"""What opens over the screen. Escape closes each, with None for an answer."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static

from rig.tui.views import line


class Dialog(ModalScreen[str | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "dismiss")]
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 40%; }
    Dialog > #box {
        width: 76; max-width: 100%; height: auto; max-height: 100%;
        padding: 0 1; border: round $primary; background: $background;
    }
    """


class Question(Dialog):
    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def compose(self) -> ComposeResult:
        yield Vertical(Static(line(self._question)), Input(max_length=200, compact=True), id="box")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value.strip())


class Choice(Dialog):
    def __init__(self, question: str, options: list[str]) -> None:
        super().__init__()
        self._question, self._options = question, options

    def compose(self) -> ComposeResult:
        options = OptionList(*map(line, self._options), compact=True)
        yield Vertical(Static(line(self._question)), options, id="box")

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._options[event.option_index])


class Page(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [("q,question_mark", "dismiss")]

    def __init__(self, lines: list[Text]) -> None:
        super().__init__()
        self._text = Text("\n").join(lines)

    def compose(self) -> ComposeResult:
        page = VerticalScroll(Static(self._text), id="box")
        page.border_subtitle = "arrows scroll, esc closes"
        yield page
