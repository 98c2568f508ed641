// The swap style "morph", which patches a region in place. Checkboxes, typed text, focus, open
// <details> and scroll survive because their elements do. It keeps three rules:
//
// 1. An element is patched only from the fresh element that stands for the same thing.
// 2. What has focus, is checked or is under the pointer stays, and keeps its meaning. If the fresh
//    page no longer has it, it gets the attribute data-outdated.
// 3. What is under the pointer does not move: rows that would shift it wait for a later refresh,
//    and their parent gets the attribute data-held.
(() => {
  "use strict";

  const CONTROL = "a[href], button, input, select, textarea, summary";
  const ITEM = "li, tr, section, .banner";
  // These only stand in for content that has not loaded yet.
  const PLACEHOLDER = "[data-retry], [data-placeholder]";
  // A pointer that has been still for this long was left there, as on a wall display.
  const PARKED_AFTER_MS = 60_000;

  const isElement = (node) => node.nodeType === Node.ELEMENT_NODE;

  // The pointer.

  let pointer = null;
  let pointed = null;

  for (const type of ["pointermove", "pointerdown"]) {
    addEventListener(type, ({ clientX, clientY }) => (pointer = { clientX, clientY, at: Date.now() }));
  }
  addEventListener("pointerout", ({ relatedTarget }) => relatedTarget || (pointer = null));
  // Systems hide the pointer while the user types.
  addEventListener("input", ({ inputType }) => inputType && (pointer = null));

  function findPointed() {
    if (!pointer || Date.now() - pointer.at > PARKED_AFTER_MS) return null;
    const element = document.elementFromPoint(pointer.clientX, pointer.clientY);
    return element?.closest(`:is(${CONTROL}, li, tbody tr):not(${PLACEHOLDER})`) ?? null;
  }

  function isAbovePointer(element) {
    const [box, target] = [element.getBoundingClientRect(), pointed.getBoundingClientRect()];
    return box.top <= target.top && box.left < target.right && box.right > target.left;
  }

  // Whether adding, removing or moving this child of parent would move what is under the pointer.
  function wouldShift(parent, child) {
    if (!pointed || !isElement(child)) return false;
    if (parent === pointed.parentNode && child.matches("button, .button")) return pointed.matches("button, .button");
    return child.matches(ITEM) && isAbovePointer(parent);
  }

  // Identity.

  // "The last 24 hours" is the same link as its start moves on. A chart's bar is its period.
  function destination(link) {
    const url = link.getAttribute("href") ?? "";
    return link.closest("svg") ? url : url.replace(/(_since|_until)=\d{4}-[^&]*/g, "$1");
  }

  // What a node stands for. Among siblings with the same key, order decides.
  function keyOf(node) {
    if (!isElement(node)) return node.nodeName;
    if (node.id) return `#${node.id}`;
    if (node.matches("button")) return ["button", node.getAttribute("formaction"), node.name, node.value].join(" ");
    if (node.matches("input, select, textarea")) return [node.type, node.name].join(" ");
    const link = node.matches("a[href]") ? node : node.matches("li, tr") && node.querySelector("a[href]");
    return link ? `${node.nodeName} ${destination(link)}` : node.nodeName;
  }

  function isInUse(node) {
    const hasFocus = node.contains(document.activeElement) && !document.activeElement.matches(PLACEHOLDER);
    return hasFocus || node.contains(pointed) || node.matches?.(".row:has(input:checked)");
  }

  // Only controls that are paired by their id can differ in this way.
  function wouldChangeMeaning(old, fresh) {
    if (old.matches("button")) return old.getAttribute("formaction") !== fresh.getAttribute("formaction");
    return old.matches("a[href]") && isInUse(old) && destination(old) !== destination(fresh);
  }

  // Patching.

  function morph(old, fresh) {
    if (!isElement(old)) {
      if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
      return;
    }
    // data-keep marks content that another request loads, or that the user edits.
    if (fresh.hasAttribute("data-keep")) return;
    if (wouldChangeMeaning(old, fresh)) {
      old.toggleAttribute("data-outdated", true);
      return;
    }
    // Every bar of a chart moves as time passes.
    if (old.matches("figure") && pointed?.closest("svg") && old.contains(pointed)) {
      old.toggleAttribute("data-held", true);
      return;
    }
    const isKept = (name) => name === "open" || (name === "value" && old.checked);
    for (const { name } of [...old.attributes]) {
      if (!isKept(name) && !fresh.hasAttribute(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (!isKept(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
    }
    morphChildren(old, fresh);
  }

  // Each fresh child with the old one that it patches, if any; and the old ones left over.
  function pair(parent, fresh) {
    const unpaired = new Map();
    for (const old of parent.childNodes) {
      const key = keyOf(old);
      if (!unpaired.has(key)) unpaired.set(key, []);
      unpaired.get(key).push(old);
    }
    const pairs = [...fresh.childNodes].map((node) => [unpaired.get(keyOf(node))?.shift(), node]);
    return [pairs, [...unpaired.values()].flat()];
  }

  function morphChildren(parent, fresh) {
    const [pairs, leftOver] = pair(parent, fresh);
    const outdated = new Set(leftOver.filter((old) => isInUse(old) || wouldShift(parent, old)));
    for (const old of leftOver) {
      if (!outdated.has(old)) old.remove();
      else if (isElement(old)) old.toggleAttribute("data-outdated", true);
    }
    // An outdated control stands in for its successor, as Pause does for Resume.
    const standIns = [...outdated].filter((old) => isElement(old) && old.matches(CONTROL));
    let cursor = parent.firstChild;
    let held = [...outdated].some((old) => wouldShift(parent, old));
    // Text gives way to elements, since a moved element loses its scroll position.
    const isInPlace = (old) => {
      let next = cursor;
      while (next && (outdated.has(next) || (isElement(old) && !isElement(next)))) next = next.nextSibling;
      return next === old;
    };
    for (const [old, node] of pairs) {
      if (old) morph(old, node);
      const standIn = old ? -1 : standIns.findIndex(({ nodeName }) => nodeName === node.nodeName);
      if (standIn >= 0) {
        standIns.splice(standIn, 1);
      } else if (old && isInPlace(old)) {
        cursor = old.nextSibling;
      } else if (wouldShift(parent, node)) {
        held = true;
      } else if (old?.contains(document.activeElement)) {
        // Moving a node drops its focus, so the one that has it stays and the others move.
        cursor = old.nextSibling;
      } else {
        parent.insertBefore(old ?? node, cursor);
      }
    }
    parent.toggleAttribute("data-held", held);
  }

  htmx.defineExtension("morph", {
    isInlineSwap: () => false,
    handleSwap(style, target, fragment) {
      if (style !== "morph") return false;
      pointed = findPointed();
      const top = pointed?.getBoundingClientRect().top;
      morphChildren(target, fragment);
      // Text above the pointer may have wrapped onto another line.
      if (pointed) scrollBy(0, pointed.getBoundingClientRect().top - top);
      htmx.process(target);
      return [];
    },
  });
})();
