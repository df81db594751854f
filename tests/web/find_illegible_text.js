// Returns each piece of text under `root` that is clipped, overlaps another, or breaks inside a word or a number.
(root) => {
  const range = document.createRange();
  const [problems, boxes] = [[], []];
  for (const details of root.querySelectorAll("details")) details.open = true;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const [node, parent] = [walker.currentNode, walker.currentNode.parentElement];
    if (!parent?.checkVisibility() || parent.closest("select")) continue;
    const frame = (parent.closest("svg, figure, td, th") ?? document.documentElement).getBoundingClientRect();
    for (const { 0: word, index } of node.data.matchAll(/[^\s-]+/g)) {
      range.setStart(node, index);
      range.setEnd(node, index + word.length);
      const rects = [...range.getClientRects()].filter(({ width }) => width > 0);
      const isBroken = rects.some(({ top, height }) => Math.abs(top - rects[0].top) > height / 2);
      if (isBroken && (word.length < 16 || /^[\d.,−%]+$/.test(word))) problems.push(`broken: ${word}`);
      for (const { left, right, top, bottom, height } of rects) {
        const isOutside = left < Math.max(0, frame.left) - 1 || right > Math.min(innerWidth, frame.right) + 1;
        // A line's box is taller than its letters.
        const box = { word, left, right, top: top + height / 5, bottom: bottom - height / 5 };
        const isSvg = parent.closest("svg") !== null;
        if (isOutside || (isSvg && (box.top < frame.top - 1 || box.bottom > frame.bottom + 1))) problems.push(`clipped: ${word}`);
        if (isSvg && height < 8.5) problems.push(`too small: ${word}`);
        boxes.push(box);
      }
    }
  }
  boxes.sort((a, b) => a.top - b.top);
  for (const [index, box] of boxes.entries()) {
    for (let next = index + 1; boxes[next]?.top < box.bottom; next += 1) {
      const other = boxes[next];
      if (Math.min(box.right, other.right) - Math.max(box.left, other.left) > 0.5) problems.push(`overlap: ${box.word}, ${other.word}`);
    }
  }
  for (const plot of root.querySelectorAll("g.figure")) {
    for (const axis of ["xtick", "ytick"]) {
      const labels = Array.from(plot.querySelectorAll(`.${axis} text`), (text) => text.textContent);
      if (new Set(labels).size < labels.length || labels.length === 1) problems.push(`ticks: ${labels.join(" ")}`);
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) problems.push("the page scrolls sideways");
  return [...new Set(problems)];
}
