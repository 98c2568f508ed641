// The selected rows. Each holds its job as the operator saw it, and the tab keeps them for each
// filter, so a refresh, another page of the list or a visit to the confirmation changes none.
(() => {
  "use strict";

  const BOX = ".row input[name=job]";
  const CONFIRMING = "backwave-confirming";

  const find = (selector) => document.querySelector(selector);
  const findAll = (selector) => [...document.querySelectorAll(selector)];
  const on = (type, listener) => document.addEventListener(type, listener);
  const number = (count) => count.toLocaleString("en");
  const idOf = (box) => box.value.split(":")[0];
  const load = (key) => JSON.parse(sessionStorage.getItem(key) ?? "{}");

  function storageKey(listUrl) {
    const { pathname, searchParams } = new URL(listUrl, location.href);
    searchParams.delete("before");
    searchParams.sort();
    return `backwave-ticks ${find("#account summary")?.textContent} ${pathname}?${searchParams}`;
  }

  // Writing the same text again would wake the observer for ever.
  function setText(element, text) {
    if (element.textContent !== text) element.textContent = text;
  }

  function afterEachRefresh(show) {
    const changes = { subtree: true, childList: true, attributeFilter: ["value", "data-seen", "data-outdated"] };
    new MutationObserver(show).observe(find("#main"), changes);
    addEventListener("pageshow", show);
    show();
  }

  function keepSelection(form) {
    const key = storageKey(location.href);
    let lastClicked = null;

    // A checked box keeps its value through a refresh, but its row says what the job is now.
    const current = (box) => box.closest(".row").dataset.seen ?? box.value;

    function show() {
      const selected = load(key);
      const boxes = findAll(BOX);
      for (const box of boxes) {
        box.checked = idOf(box) in selected;
        box.closest(".row").toggleAttribute("data-changed", box.checked && selected[idOf(box)] !== current(box));
      }
      const total = Object.keys(selected).length;
      const here = boxes.filter((box) => box.checked).length;
      const changed = findAll(".row[data-changed]").length;
      const selectAll = find("#select-all");
      selectAll.checked = here > 0 && here === boxes.length;
      selectAll.indeterminate = here > 0 && here < boxes.length;
      const parts = [`${number(total)} ticked`];
      if (total > here) parts.push(`${number(total - here)} not on this page`);
      if (changed) parts.push(`${number(changed)} changed since`);
      setText(find("#selected-count"), parts.join(", "));
      find("#selected-count").toggleAttribute("data-any", total > 0);
    }

    function store(selected) {
      sessionStorage.setItem(key, JSON.stringify(selected));
      show();
    }

    function select(clicked, extend) {
      const boxes = findAll(BOX);
      const ends = [boxes.indexOf(lastClicked), boxes.indexOf(clicked)].sort((a, b) => a - b);
      const range = extend && ends[0] >= 0 ? boxes.slice(ends[0], ends[1] + 1) : [clicked];
      const selected = load(key);
      for (const box of clicked.id === "select-all" ? boxes : range) {
        if (clicked.checked) selected[idOf(box)] ??= current(box);
        else delete selected[idOf(box)];
      }
      lastClicked = clicked;
      store(selected);
    }

    on("click", (event) => {
      if (event.target.matches(`#select-all, ${BOX}`)) select(event.target, event.shiftKey);
      if (event.target.matches("#clear-ticks")) {
        event.preventDefault();
        store({});
        find("#select-all").focus();
      }
    });
    form.addEventListener("formdata", ({ formData }) => {
      formData.set("job", Object.values(load(key)).join(" "));
      formData.delete("list");
    });
    afterEachRefresh(show);
  }

  // Confirming uses the selection up. It returns if the confirmation does, as after a new sign-in.
  function spendSelection(form) {
    const key = storageKey(form.elements.next.value);
    addEventListener("pageshow", () => {
      const { action, selected } = load(CONFIRMING);
      if (action === form.action) sessionStorage.setItem(key, JSON.stringify({ ...selected, ...load(key) }));
      sessionStorage.removeItem(CONFIRMING);
    });
    form.addEventListener("submit", () => {
      sessionStorage.setItem(CONFIRMING, JSON.stringify({ action: form.action, selected: load(key) }));
      sessionStorage.removeItem(key);
    });
  }

  function restoreSelection() {
    const { selected } = load(CONFIRMING);
    if (selected) sessionStorage.setItem(storageKey(location.href), JSON.stringify(selected));
    sessionStorage.removeItem(CONFIRMING);
  }

  // Only a requeue has groups that the operator includes or leaves out.
  function countIncluded(form) {
    form.addEventListener("change", ({ target }) => {
      if (target.name !== "include") return;
      const groups = findAll("[data-jobs]:not(:has(input:not(:checked)))");
      const count = groups.reduce((sum, group) => sum + Number(group.dataset.jobs), 0);
      const title = count ? `Requeue ${number(count)} job${count === 1 ? "" : "s"}` : "Requeue the included jobs";
      setText(find("#bulk h1"), `${title}?`);
      setText(find("#confirmation .primary"), title);
    });
  }

  function watchSubject(form) {
    afterEachRefresh(() => {
      const now = find("#job, #failure")?.dataset.seen ?? form.dataset.seen;
      form.querySelector(".changed-notice")?.toggleAttribute("hidden", now === form.dataset.seen);
    });
  }

  for (const [selector, start] of [
    [".notices [data-kind=expired]", restoreSelection],
    ["#list:has(#select-all)", keepSelection],
    ["#confirmation[data-ticked]", spendSelection],
    ["#confirmation", countIncluded],
    [".subject-actions", watchSubject],
  ]) {
    findAll(selector).forEach(start);
  }
})();
