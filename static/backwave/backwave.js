// Live refresh, ticking and the keyboard. Every page works without this file.
(() => {
  "use strict";

  const one = (selector, root = document) => root.querySelector(selector);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, listener) => document.addEventListener(type, listener);

  // Refreshing in place. Nodes that are still wanted stay the same nodes, so ticks, typed text,
  // focus, selection, open folds and scroll survive without being saved and restored.

  const isTicked = (node) => node.matches?.(".row") && one("input:checked", node);

  function morph(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    // Its content belongs to another request, or to the reader.
    if (fresh.hasAttribute("data-keep")) return;
    for (const { name } of [...old.attributes]) {
      if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    morphChildren(old, fresh);
  }

  function morphChildren(parent, fresh) {
    const wanted = [...fresh.childNodes];
    const ids = new Set(wanted.map((node) => node.id));
    const named = new Map();
    const unnamed = [];
    const spare = new Set();
    for (const node of [...parent.childNodes]) {
      if (!node.id) unnamed.push(node);
      else if (ids.has(node.id)) named.set(node.id, node);
      // A ticked row stays even when newer jobs have pushed it off the page.
      else if (isTicked(node)) spare.add(node);
      else node.remove();
    }
    const placed = wanted.map((node) => {
      const at = node.id ? -1 : unnamed.findIndex((old) => old.nodeName === node.nodeName);
      const old = at < 0 ? named.get(node.id) : unnamed.splice(at, 1)[0];
      if (!old) return node;
      morph(old, node);
      return old;
    });
    for (const node of unnamed) node.remove();
    // Moving a node drops its focus, so the one that holds it stays and the others move.
    let cursor = parent.firstChild;
    for (const node of placed) {
      while (spare.has(cursor)) cursor = cursor.nextSibling;
      if (node === cursor || node.contains(document.activeElement)) cursor = node.nextSibling;
      else parent.insertBefore(node, cursor);
    }
  }

  htmx.defineExtension("morph", {
    isInlineSwap: () => false,
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      morphChildren(target, fragment);
      htmx.process(target);
      countTicks();
      return [];
    },
  });

  // Live refresh.

  const PAUSED = "backwave-paused";
  const failing = new Set();
  const busy = new Set();
  let signedOut = false;
  let updated = new Date();

  const isPaused = () => sessionStorage.getItem(PAUSED) === "yes";

  function refresh() {
    if (signedOut || document.hidden || isPaused()) return;
    for (const region of all("[data-live]")) {
      if (!busy.has(region)) htmx.trigger(region, "refresh");
    }
  }

  function showStatus() {
    const button = one("#live");
    if (!button) return;
    const status = failing.size ? "stale" : isPaused() ? "paused" : "live";
    button.dataset.status = status;
    button.title = isPaused() ? "Resume live refresh (p)" : "Pause live refresh (p)";
    one("span", button).textContent = status;
    one("#stale").hidden = !failing.size;
    one("#stale time").textContent = updated.toLocaleTimeString();
  }

  function togglePause() {
    sessionStorage.setItem(PAUSED, isPaused() ? "no" : "yes");
    showStatus();
    refresh();
  }

  on("htmx:beforeRequest", ({ detail }) => busy.add(detail.elt));
  on("htmx:afterRequest", ({ detail }) => {
    busy.delete(detail.elt);
    if (detail.xhr.status === 401) signedOut = true;
    if (!detail.elt.matches("[data-live]")) return;
    if (detail.successful) failing.delete(detail.elt);
    else failing.add(detail.elt);
    for (const region of failing) if (!region.isConnected) failing.delete(region);
    if (!failing.size) updated = new Date();
    showStatus();
  });
  on("visibilitychange", refresh);

  // A search at the window's lower edge would otherwise answer out of sight.
  on("htmx:afterSwap", ({ target }) => {
    if (target.matches(".found")) target.scrollIntoView({ block: "nearest" });
  });

  // Ticking rows.

  let lastTicked = null;

  function countTicks() {
    const boxes = all(".row input[type=checkbox]");
    const ticked = boxes.filter((box) => box.checked).length;
    const every = one("#tick-all");
    if (!every) return;
    every.checked = ticked > 0 && ticked === boxes.length;
    every.indeterminate = ticked > 0 && ticked < boxes.length;
    one("#ticked-count").textContent = `${ticked} ticked`;
  }

  function tick(box, extend) {
    const boxes = all(".row input[type=checkbox]");
    const ends = [boxes.indexOf(lastTicked), boxes.indexOf(box)].sort((a, b) => a - b);
    const range = extend && ends[0] >= 0 ? boxes.slice(ends[0], ends[1] + 1) : [];
    for (const other of box.id === "tick-all" ? boxes : range) other.checked = box.checked;
    lastTicked = box;
    countTicks();
  }

  // Suggestions. Typing asks for them after a delay, by which time the reader may have moved on.

  let typingIn = null;

  for (const type of ["focus", "input"]) {
    document.addEventListener(type, ({ target }) => (typingIn = target), true);
  }
  on("htmx:confirm", (event) => {
    if (event.target.matches(".typed input") && event.target !== typingIn) event.preventDefault();
  });
  // A list that the reader is choosing from holds still.
  on("htmx:beforeSwap", (event) => {
    if (event.target.matches(":is(#suggestions, .found):focus-within")) event.preventDefault();
  });

  function closeSuggestions() {
    const list = one("#suggestions");
    if (!list) return;
    typingIn = null;
    for (const input of all(".typed input")) htmx.trigger(input, "htmx:abort");
    list.replaceChildren();
  }

  function chooseKey(key) {
    closeSuggestions();
    one("#filter-key").value = key;
    one("#filter-value").focus();
  }

  function step(items, current, by) {
    const at = items.indexOf(current);
    items[at < 0 ? 0 : Math.min(Math.max(at + by, 0), items.length - 1)]?.focus();
  }

  on("click", (event) => {
    const { target } = event;
    const key = target.closest("#suggestions [data-key]");
    const retry = target.closest("[data-retry]")?.closest("[data-live]");
    if (key || retry) event.preventDefault();
    if (key) return chooseKey(key.dataset.key);
    if (retry) htmx.trigger(retry, "refresh");
    if (target.closest("#live")) togglePause();
    if (target.matches("#tick-all, .row input[type=checkbox]")) tick(target, event.shiftKey);
    for (const menu of all(".menu[open]")) menu.open = menu.contains(target);
  });

  for (const type of ["focusin", "pointerdown"]) {
    on(type, ({ target }) => target.closest?.(".typed") || closeSuggestions());
  }

  document.addEventListener(
    "toggle",
    ({ target }) => target.matches(".search[open]") && one("input[type=search]", target).focus(),
    true,
  );

  // The keyboard.

  const focusedRow = () => document.activeElement.closest(".row");
  const stepRow = (by) => step(all(".row .name"), focusedRow()?.querySelector(".name"), by);

  const KEYS = {
    "/": () => (one("#filter-key") ?? one("#find")).focus(),
    "#": () => one("#find").focus(),
    "?": () => one("#account summary").click(),
    j: () => stepRow(1),
    k: () => stepRow(-1),
    x: () => focusedRow()?.querySelector("input[type=checkbox]")?.click(),
    p: togglePause,
  };

  on("keydown", (event) => {
    const { key, target } = event;
    if (event.isComposing || event.metaKey || event.ctrlKey !== event.altKey) return;
    const box = target.closest(".typed, .search");
    if (key === "Escape") {
      if (target.closest("#suggestions")) one("#filter-value").focus();
      closeSuggestions();
      for (const menu of all(".menu[open]")) {
        if (menu.contains(target)) one("summary", menu).focus();
        menu.open = false;
      }
    } else if (box && (key === "ArrowDown" || key === "ArrowUp")) {
      event.preventDefault();
      const links = all(".values a", box);
      if (key === "ArrowUp" && links.indexOf(target) === 0) all("input", box).pop().focus();
      else step(links, target, key === "ArrowDown" ? 1 : -1);
    } else if (KEYS[key] && !target.matches("input:not([type=checkbox]), select, textarea")) {
      event.preventDefault();
      KEYS[key]();
    }
  });

  on("DOMContentLoaded", () => {
    showStatus();
    countTicks();
    setInterval(refresh, 1000 * document.body.dataset.refresh);
  });
})();
