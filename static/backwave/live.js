// Live refresh, and saying when what the page shows is not current.
(() => {
  "use strict";

  const find = (selector) => document.querySelector(selector);
  const on = (type, listener) => document.addEventListener(type, listener);

  const PAUSED = "backwave-paused";
  const SEARCH_RESULTS = "#suggestions, .search-results";
  const loading = new Set();
  const lastSearches = new Map();
  const opened = new Date();
  const loadedAt = new WeakMap();
  const redirected = new WeakSet();
  let signedOut = false;

  const isPaused = () => sessionStorage.getItem(PAUSED) === "yes";

  function refreshRegions() {
    for (const region of document.querySelectorAll("[data-live]")) {
      if (!loading.has(region)) htmx.trigger(region, "refresh");
    }
  }

  function refresh() {
    if (signedOut || document.hidden || isPaused()) return;
    refreshRegions();
    for (const [results, url] of lastSearches) {
      const isShown = results.checkVisibility() && results.matches(":not(:empty), [data-stale]");
      if (!isShown || loading.has(results)) continue;
      // A failure is reported through htmx's events.
      htmx.ajax("GET", url, { source: results, target: results, swap: "morph" }).catch(() => {});
    }
  }

  function showStatus() {
    const stale = [...document.querySelectorAll(`[data-stale]:not(${SEARCH_RESULTS})`)];
    const since = Math.min(...stale.map((region) => loadedAt.get(region) ?? opened));
    const held = !isPaused() && find("[data-held]");
    find("#stale").hidden = !stale.length;
    if (stale.length) find("#stale time").textContent = new Date(since).toLocaleTimeString();
    find("#held").hidden = !held || stale.length > 0;
    const button = find("#live");
    if (!button) return;
    button.dataset.status = stale.length ? "stale" : isPaused() ? "paused" : "live";
    button.title = isPaused() ? "Resume live refresh (p)" : "Pause live refresh (p)";
    button.querySelector("span").textContent = button.dataset.status;
  }

  // Under DEBUG, django-htmx would replace the whole page with a failed request's response.
  document.body.addEventListener("htmx:beforeOnLoad", (event) => event.stopPropagation());

  on("htmx:beforeRequest", (event) => {
    const { elt, target, pathInfo } = event.detail;
    // htmx goes on polling while the next page loads, and each poll would repeat its notice.
    if (redirected.has(elt)) return event.preventDefault();
    if (target.matches(SEARCH_RESULTS) && elt !== target) {
      htmx.trigger(target, "htmx:abort");
      lastSearches.set(target, pathInfo.finalRequestPath);
    }
    loading.add(target);
  });

  // The user closed these results while they were being refreshed.
  on("htmx:beforeSwap", (event) => {
    const { target, requestConfig } = event.detail;
    const wasClosed = target.matches(`:is(${SEARCH_RESULTS}):empty:not([data-stale])`);
    if (wasClosed && requestConfig.elt === target) event.preventDefault();
  });

  on("htmx:afterRequest", ({ detail: { elt, target, xhr, successful } }) => {
    loading.delete(target);
    if (xhr.status === 200 && xhr.getResponseHeader("HX-Redirect")) redirected.add(elt);
    if (xhr.status === 401) signedOut = true;
    if (!successful) return;
    target.removeAttribute("data-stale");
    loadedAt.set(target, new Date());
    showStatus();
  });

  for (const type of ["htmx:sendError", "htmx:timeout", "htmx:responseError"]) {
    on(type, ({ detail }) => {
      detail.target.toggleAttribute("data-stale", true);
      showStatus();
    });
  }

  on("click", (event) => {
    if (event.target.closest("[data-live] [data-retry]")) {
      event.preventDefault();
      // One region's response can also fill parts of another.
      refreshRegions();
    } else if (event.target.closest("#live")) {
      sessionStorage.setItem(PAUSED, isPaused() ? "no" : "yes");
      showStatus();
      refresh();
    }
  });

  on("visibilitychange", refresh);
  on("DOMContentLoaded", () => {
    showStatus();
    setInterval(refresh, 1000 * document.body.dataset.refresh);
  });
})();
