// The filter form's suggestions and the sidebar's searches. Every page works without this file.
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
    find("#filter-value").focus();
  }

  on("click", (event) => {
    const key = event.target.closest("#suggestions [data-key]");
    if (!key) return;
    event.preventDefault();
    chooseKey(key.dataset.key);
  });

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
    if (key === "Escape") {
      if (target.closest("#suggestions")) find("#filter-value").focus();
      closeSuggestions();
    } else if (box && (key === "ArrowDown" || key === "ArrowUp")) {
      event.preventDefault();
      const links = findAll(".values li > a:first-child", box);
      const next = links.indexOf(target) + (key === "ArrowDown" ? 1 : -1);
      if (next === -1) findAll("input", box).pop().focus();
      else links[Math.max(next, 0)]?.focus();
    }
  });
})();
