// The filter form, the sidebar's searches and excluding a tag. Every page works without this file.
(() => {
  "use strict";

  const find = (selector, root = document) => root.querySelector(selector);
  const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, listener) => document.addEventListener(type, listener);

  // Suggestions. They are requested after a delay, by which time the input may have lost focus.

  let activeInput = null;

  for (const type of ["focus", "input"]) {
    document.addEventListener(type, ({ target }) => (activeInput = target), true);
  }
  on("htmx:confirm", (event) => {
    if (event.target.matches(".tag-search input") && event.target !== activeInput) event.preventDefault();
  });
  // Live refresh patches a list of suggestions. The answer to a search replaces it.
  const isSearch = ({ target, detail }) => detail.requestConfig?.elt !== target;

  on("htmx:beforeSwap", (event) => {
    if (isSearch(event) && event.target.matches(":is(#suggestions, .search-results):focus-within")) event.preventDefault();
  });

  function closeSuggestions() {
    const list = find("#suggestions");
    if (!list) return;
    activeInput = null;
    for (const input of findAll(".tag-search input")) htmx.trigger(input, "htmx:abort");
    list.replaceChildren();
    list.removeAttribute("data-stale");
  }

  function chooseKey(key) {
    closeSuggestions();
    find("#filter-key").value = key;
    find("#filter-chosen").value = encodeURIComponent(key);
    find("#filter-value").focus();
  }

  // A suggestion goes through the form, so that what was set under "More filters" applies too.
  function chooseSuggestion(link) {
    const form = link.closest("form");
    const values = new URLSearchParams(new FormData(form));
    values.set("filter", link.search.slice(1));
    values.delete("key");
    values.delete("value");
    location.assign(`${form.getAttribute("action")}?${values}`);
  }

  const isPlain = (event) => !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey);

  on("click", (event) => {
    const link = event.target.closest("#suggestions .values a");
    if (!link || !isPlain(event)) return;
    event.preventDefault();
    if (link.dataset.key) chooseKey(link.dataset.key);
    else chooseSuggestion(link);
  });

  // Back can restore a page as it was left, with inputs that its URL does not have.
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted) return;
    for (const form of findAll("form[role=search]")) form.reset();
    closeSuggestions();
  });

  // Excluding a tag. A pill's data-tag is its parameter; other values have a link beside them.

  function exclusionUrl(element) {
    const link = element.closest("a");
    if (!link?.dataset.tag) return link && find(":scope > .exclude", link.parentElement)?.href;
    const url = new URL(link.href);
    const [[name, value]] = new URLSearchParams(link.dataset.tag);
    const others = [...url.searchParams].filter((pair) => pair[0] !== name || pair[1] !== value);
    url.search = new URLSearchParams([...others, [`not.${name}`, value]]);
    return url.href;
  }

  function exclude(event) {
    const url = exclusionUrl(event.target);
    if (!url) return;
    event.preventDefault();
    location.assign(url);
  }

  on("click", (event) => event.altKey && exclude(event));

  for (const type of ["focusin", "pointerdown"]) {
    on(type, ({ target }) => target.closest?.(".tag-search") || closeSuggestions());
  }

  document.addEventListener(
    "toggle",
    ({ target }) => target.matches(".search[open]") && find("input[type=search]", target).focus(),
    true,
  );

  // A search at the window's lower edge would otherwise show its results out of sight.
  on("htmx:afterSwap", (event) => {
    if (isSearch(event) && event.target.matches(".search-results")) event.target.scrollIntoView({ block: "nearest" });
  });

  on("keydown", (event) => {
    const { key, target } = event;
    if (event.isComposing || event.metaKey || event.ctrlKey !== event.altKey) return;
    const box = target.closest(".tag-search, .search");
    const isTyping = target.matches("input:not([type=checkbox]), select, textarea");
    if (key === "Escape") {
      if (target.closest("#suggestions")) find("#filter-value").focus();
      closeSuggestions();
    } else if (box && (key === "ArrowDown" || key === "ArrowUp")) {
      event.preventDefault();
      const links = findAll(".values li > a:first-child, .all-values", box);
      const next = links.indexOf(target) + (key === "ArrowDown" ? 1 : -1);
      if (next === -1) findAll("input", box).pop().focus();
      else links[Math.max(next, 0)]?.focus();
    } else if (key === "-" && !isTyping) {
      exclude(event);
    } else if (key === "c" && !isTyping) {
      (find("#sidebar a") ?? find("#sidebar"))?.focus();
    } else if (target.closest("#sidebar") && (key === "ArrowDown" || key === "ArrowUp")) {
      event.preventDefault();
      const links = findAll("#sidebar a:not(.exclude, .search a)");
      const at = links.indexOf(target.matches(".exclude") ? target.previousElementSibling : target);
      links[at + (key === "ArrowDown" ? 1 : -1)]?.focus();
    }
  });
})();
