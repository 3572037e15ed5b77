// Notes the reader's place in a timeline, and finds it again in one that was drawn anew.

// So many characters before a selection tell it from the same words elsewhere.
const CONTEXT = 24;
const ANSWER = ":scope > .nbt-answer";

function noteSelection(root) {
  const selection = getSelection();
  if (selection.isCollapsed || !selection.rangeCount) return null;
  const range = selection.getRangeAt(0);
  if (!root.contains(range.commonAncestorContainer)) return null;
  // A closed round holds the answer's words too, so the answer is searched on its own.
  const answer = root.querySelector(ANSWER);
  const isInAnswer = Boolean(answer?.contains(range.commonAncestorContainer));
  const before = new Range();
  before.setStart(isInAnswer ? answer : root, 0);
  before.setEnd(range.startContainer, range.startOffset);
  const preceding = before.toString();
  const context = preceding.slice(-CONTEXT);
  return { words: range.toString(), offset: preceding.length, context, isInAnswer };
}

function restoreSelection(root, noted) {
  if (!noted?.words || noteSelection(root)?.words === noted.words) return;
  const scope = (noted.isInAnswer && root.querySelector(ANSWER)) || root;
  const text = scope.textContent;
  for (const context of [noted.context, ""]) {
    const found = nearest(text, context + noted.words, noted.offset - context.length);
    if (found < 0) continue;
    const start = found + context.length;
    const [lastNode, last] = characterAt(scope, start + noted.words.length - 1);
    return getSelection().setBaseAndExtent(...characterAt(scope, start), lastNode, last + 1);
  }
}

function nearest(text, words, offset) {
  const before = text.lastIndexOf(words, offset);
  const after = text.indexOf(words, offset);
  if (before < 0 || after < 0) return Math.max(before, after);
  return offset - before <= after - offset ? before : after;
}

function characterAt(root, offset) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode() && offset >= walker.currentNode.length) {
    offset -= walker.currentNode.length;
  }
  return [walker.currentNode, offset];
}

// The parts that have a state, each under a name that holds in the final page too. That page has
// no keys, so a part is named for the words of the rows that it is in.
function landmarks(root) {
  const names = new Map();
  const counts = new Map();
  for (const part of root.querySelectorAll("details, summary, pre, .nbt-column, .nbt-answer")) {
    const row = names.get(part.parentElement.closest("details")) ?? "";
    const name = `${row}/${titleOf(part)}`;
    counts.set(name, (counts.get(name) ?? 0) + 1);
    names.set(part, `${name}#${counts.get(name)}`);
  }
  return new Map([...names].map(([part, name]) => [name, part]));
}

function titleOf(part) {
  if (part.matches("pre")) return `pre ${part.previousElementSibling?.textContent.slice(0, 12)}`;
  if (!part.matches("details")) return part.classList[0];
  // A row's mark, and what follows its name, change as it ends.
  const words = part.firstElementChild?.textContent ?? "";
  return words.match(/Round \d+|\w.*?\)|\w+/)?.[0];
}

function scrollerOf(element) {
  for (let parent = element.parentElement; parent; parent = parent.parentElement) {
    const scrolls = /auto|scroll/.test(getComputedStyle(parent).overflowY);
    if (scrolls && parent.scrollHeight > parent.clientHeight) return parent;
  }
  return document.scrollingElement;
}

function notePlace(root) {
  const scroller = scrollerOf(root);
  const edge = Math.max(scroller.getBoundingClientRect().top, 0);
  const parts = [...landmarks(root)].map(([name, part]) => {
    const { top, bottom, height } = part.getBoundingClientRect();
    const isFolded = !part.matches("summary") && part.parentElement.closest("details:not([open])");
    const isInSight = height > 0 && bottom > edge && top < innerHeight && !isFolded;
    const { open, scrollTop, scrollLeft } = part;
    const focused = part === document.activeElement;
    return { name, top, isInSight, open, scrollTop, scrollLeft, focused };
  });
  // With the timeline's top in sight, the page stays put unless the user is reading an opened row.
  const inSight = parts.filter((part) => part.isInSight);
  const isInside = root.getBoundingClientRect().top < edge;
  const anchors = [...inSight.filter((part) => part.open), ...(isInside ? inSight : [])];
  return { parts, anchors, scroller, selection: noteSelection(root) };
}

function restorePlace(root, { parts, anchors, scroller, selection }) {
  const found = landmarks(root);
  for (const { name, open, scrollTop, scrollLeft, focused } of parts) {
    const part = found.get(name);
    if (!part) continue;
    if (open) part.open = true;
    if (scrollTop || scrollLeft) part.scrollTo(scrollLeft, scrollTop);
    if (focused) part.focus({ preventScroll: true });
  }
  restoreSelection(root, selection);
  const anchor = anchors.find(({ name }) => found.has(name));
  if (anchor) scroller.scrollTop += found.get(anchor.name).getBoundingClientRect().top - anchor.top;
}
