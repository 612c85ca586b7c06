// The filters and the search above the list.

import { $, fill, make } from "./shared/dom.js";

const NAMES = ["task", "operator", "rig", "source", "outcome", "verdict", "state", "mark", "tag"];

export class Filters {
  #selects = NAMES.map((name) => make("select", { name, ariaLabel: name, hidden: true }));
  #days = ["since", "until"].map((name) => make("input", { name, type: "date", ariaLabel: name }));
  #byMouse = false;

  constructor(onChange) {
    fill($("filters"), this.#selects, make("div.days", this.#days[0], "to", this.#days[1]));
    $("filters").onpointerdown = () => (this.#byMouse = true);
    $("filters").onkeydown = () => (this.#byMouse = false);
    $("filters").onchange = ({ target }) => {
      if (this.#byMouse) target.blur(); // or the next key would choose another value
      onChange();
    };
    $("clear-filters").onclick = () => {
      for (const field of this.#fields) field.value = "";
      onChange();
    };
  }

  get #fields() {
    return [...this.#selects, ...this.#days, $("search")];
  }

  get query() {
    const given = this.#fields.filter((field) => field.value.trim());
    return Object.fromEntries(given.map((field) => [field.name, field.value]));
  }

  /** A filter without choices is hidden. */
  offer(choices) {
    for (const select of this.#selects) {
      const { name, value } = select;
      const values = [...new Set([...choices[name], value])].filter(Boolean);
      const offered = [...select.options].slice(1).map((option) => option.value);
      select.hidden = !values.length;
      if (JSON.stringify(offered) === JSON.stringify(values)) continue;
      fill(
        select,
        new Option(`Any ${name}`, ""),
        values.map((text) => new Option(text, text)),
      );
      select.value = value;
    }
  }
}
