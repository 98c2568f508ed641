// Returns a line for each control outside the viewport and each pair of texts that overlap,
// with all menus closed and then with each one open.
() => {
  const SLACK = 2;
  const faults = new Set();
  const describe = (node) => `“${(node.textContent.trim() || node.outerHTML).replace(/\s+/g, " ").slice(0, 40)}”`;
  const isShown = (element) => element.checkVisibility({ visibilityProperty: true });

  function findControlsOutside(root) {
    const width = document.documentElement.clientWidth;
    for (const control of root.querySelectorAll("a[href], button, input, select, textarea, summary")) {
      const { left, right } = control.getBoundingClientRect();
      if (isShown(control) && (left < -SLACK || right > width + SLACK)) faults.add(`outside: ${describe(control)}`);
    }
    if (document.documentElement.scrollWidth > width) faults.add("the page scrolls sideways");
  }

  // The part of a box that no ancestor cuts off.
  function clip({ left, right, top, bottom }, element) {
    for (; element; element = element.parentElement) {
      if (getComputedStyle(element).overflow === "visible") continue;
      const box = element.getBoundingClientRect();
      [left, right] = [Math.max(left, box.left), Math.min(right, box.right)];
      [top, bottom] = [Math.max(top, box.top), Math.min(bottom, box.bottom)];
    }
    return { left, right, top, bottom };
  }

  const overlap = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > SLACK &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > SLACK;

  function findOverlaps(root) {
    const boxes = [];
    const texts = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    const range = document.createRange();
    for (let text; (text = texts.nextNode()); ) {
      if (!text.data.trim() || !isShown(text.parentElement)) continue;
      // The text of a closed <details> has boxes, although it is not drawn.
      if (text.parentElement.matches("details:not([open])")) continue;
      range.selectNodeContents(text);
      for (const rect of range.getClientRects()) {
        const box = clip(rect, text.parentElement);
        const other = boxes.find(([earlier, earlierBox]) => earlier !== text && overlap(earlierBox, box));
        if (other) faults.add(`overlap: ${describe(other[0])} and ${describe(text)}`);
        boxes.push([text, box]);
      }
    }
  }

  // A sticky header covers what has scrolled under it.
  scrollTo(0, 0);
  const menus = [...document.querySelectorAll("details.menu")];
  for (const details of document.querySelectorAll("details")) details.open = !menus.includes(details);
  findControlsOutside(document.body);
  findOverlaps(document.body);
  for (const menu of menus) {
    menu.open = true;
    findControlsOutside(menu);
    findOverlaps(menu);
    menu.open = false;
  }
  return [...faults];
};
