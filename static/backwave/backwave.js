// Live refresh, row selection and keyboard shortcuts. Every page works without this file.
(() => {
  "use strict";

  const find = (selector, root = document) => root.querySelector(selector);
  const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, listener) => document.addEventListener(type, listener);

  // Refreshing in place. Existing nodes are patched, not replaced, so checkboxes, typed text,
  // focus, selection, open <details> and scroll survive without being saved and restored.

  const isSelectedRow = (node) => node.matches?.(".row") && find("input:checked", node);

  function morph(old, fresh) {
    if (old.nodeType !== Node.ELEMENT_NODE) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    // data-keep marks content that another request loads, or that the user edits.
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
    const byId = new Map();
    const withoutId = [];
    const keptRows = new Set();
    for (const node of [...parent.childNodes]) {
      if (!node.id) withoutId.push(node);
      else if (ids.has(node.id)) byId.set(node.id, node);
      // A selected row stays even when newer jobs have pushed it off the page.
      else if (isSelectedRow(node)) keptRows.add(node);
      else node.remove();
    }
    const placed = wanted.map((node) => {
      const at = node.id ? -1 : withoutId.findIndex((old) => old.nodeName === node.nodeName);
      const old = at < 0 ? byId.get(node.id) : withoutId.splice(at, 1)[0];
      if (!old) return node;
      morph(old, node);
      return old;
    });
    for (const node of withoutId) node.remove();
    // Moving a node drops its focus, so the one that holds it stays and the others move.
    let cursor = parent.firstChild;
    for (const node of placed) {
      while (keptRows.has(cursor)) cursor = cursor.nextSibling;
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
      updateSelectionCount();
      return [];
    },
  });

  // Live refresh.

  const PAUSED = "backwave-paused";
  const failedRegions = new Set();
  const loadingRegions = new Set();
  let signedOut = false;
  let updated = new Date();

  const isPaused = () => sessionStorage.getItem(PAUSED) === "yes";

  function refresh() {
    if (signedOut || document.hidden || isPaused()) return;
    for (const region of findAll("[data-live]")) {
      if (!loadingRegions.has(region)) htmx.trigger(region, "refresh");
    }
  }

  function showStatus() {
    const button = find("#live");
    if (!button) return;
    const status = failedRegions.size ? "stale" : isPaused() ? "paused" : "live";
    button.dataset.status = status;
    button.title = isPaused() ? "Resume live refresh (p)" : "Pause live refresh (p)";
    find("span", button).textContent = status;
    find("#stale").hidden = !failedRegions.size;
    find("#stale time").textContent = updated.toLocaleTimeString();
  }

  function togglePause() {
    sessionStorage.setItem(PAUSED, isPaused() ? "no" : "yes");
    showStatus();
    refresh();
  }

  on("htmx:beforeRequest", ({ detail }) => loadingRegions.add(detail.elt));
  on("htmx:afterRequest", ({ detail }) => {
    loadingRegions.delete(detail.elt);
    if (detail.xhr.status === 401) signedOut = true;
    if (!detail.elt.matches("[data-live]")) return;
    if (detail.successful) failedRegions.delete(detail.elt);
    else failedRegions.add(detail.elt);
    for (const region of failedRegions) if (!region.isConnected) failedRegions.delete(region);
    if (!failedRegions.size) updated = new Date();
    showStatus();
  });
  on("visibilitychange", refresh);

  // Selecting rows.

  let lastClickedBox = null;

  function updateSelectionCount() {
    const boxes = findAll(".row input[type=checkbox]");
    const selected = boxes.filter((box) => box.checked).length;
    const selectAll = find("#select-all");
    if (!selectAll) return;
    selectAll.checked = selected > 0 && selected === boxes.length;
    selectAll.indeterminate = selected > 0 && selected < boxes.length;
    find("#selected-count").textContent = `${selected} ticked`;
  }

  function selectRows(box, extend) {
    const boxes = findAll(".row input[type=checkbox]");
    const ends = [boxes.indexOf(lastClickedBox), boxes.indexOf(box)].sort((a, b) => a - b);
    const range = extend && ends[0] >= 0 ? boxes.slice(ends[0], ends[1] + 1) : [];
    for (const other of box.id === "select-all" ? boxes : range) other.checked = box.checked;
    lastClickedBox = box;
    updateSelectionCount();
  }

  function moveFocus(items, current, by) {
    const at = items.indexOf(current);
    items[at < 0 ? 0 : Math.min(Math.max(at + by, 0), items.length - 1)]?.focus();
  }

  on("click", (event) => {
    const { target } = event;
    const retry = target.closest("[data-retry]")?.closest("[data-live]");
    if (retry) event.preventDefault();
    if (retry) htmx.trigger(retry, "refresh");
    if (target.closest("#live")) togglePause();
    if (target.matches("#select-all, .row input[type=checkbox]")) selectRows(target, event.shiftKey);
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
    p: togglePause,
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

  on("DOMContentLoaded", () => {
    showStatus();
    updateSelectionCount();
    setInterval(refresh, 1000 * document.body.dataset.refresh);
  });
})();
