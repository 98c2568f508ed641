// Menus and keyboard shortcuts. Every page works without this file.
(() => {
  "use strict";

  const find = (selector, root = document) => root.querySelector(selector);
  const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, listener) => document.addEventListener(type, listener);

  function moveFocus(items, current, by) {
    const at = items.indexOf(current);
    items[at < 0 ? 0 : Math.min(Math.max(at + by, 0), items.length - 1)]?.focus();
  }

  on("click", (event) => {
    const { target } = event;
    for (const menu of findAll(".menu[open]")) menu.open = menu.contains(target);
  });

  // The keyboard.

  const focusedRow = () => document.activeElement.closest(".row");
  const moveRowFocus = (by) => moveFocus(findAll(".row .name"), focusedRow()?.querySelector(".name"), by);

  const SHORTCUTS = {
    "/": () => (find("#filter-key") ?? find("#find")).focus(),
    "#": () => find("#find").focus(),
    "?": () => find("#account summary").click(),
    j: () => moveRowFocus(1),
    k: () => moveRowFocus(-1),
    x: () => focusedRow()?.querySelector("input[type=checkbox]")?.click(),
    p: () => find("#live")?.click(),
  };

  on("keydown", (event) => {
    const { key, target } = event;
    if (event.isComposing || event.metaKey || event.ctrlKey !== event.altKey) return;
    if (key === "Escape") {
      for (const menu of findAll(".menu[open]")) {
        if (menu.contains(target)) find("summary", menu).focus();
        menu.open = false;
      }
    } else if (SHORTCUTS[key] && !target.matches("input:not([type=checkbox]), select, textarea")) {
      event.preventDefault();
      SHORTCUTS[key]();
    }
  });
})();
