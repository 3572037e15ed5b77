// Brings elements up to date in place. An element that stays is never moved or replaced, so it
// keeps its focus, its scroll position, what was typed or selected in it, and whether it is open.

// The user or the script sets these, and the kernel's markup knows nothing of that.
const OWN_ATTRIBUTES = new Set(["open", "disabled", "aria-disabled"]);
// A text at least this long may be the latest part of a longer one.
const LONG_TEXT = 1000;
const OVERLAP = 200;
// For so many milliseconds after a toggle, the kernel may not have heard of it.
const TOGGLE_LAG = 1500;

const drawnOpen = new WeakMap();
const toggledAt = new WeakMap();

function morph(element, markup) {
  const template = document.createElement("template");
  template.innerHTML = markup;
  for (const details of template.content.querySelectorAll("details")) {
    drawnOpen.set(details, details.open);
  }
  morphChildren(element, template.content);
}

// Only a node of the same kind can become another.
function kindOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const classes = node.matches("details, summary") ? "" : node.getAttribute("class");
  return `${node.nodeName} ${node.dataset?.key ?? classes}`;
}

function morphChildren(parent, wanted) {
  const nodes = [...wanted.childNodes];
  const kinds = nodes.map(kindOf);
  const lastIndex = new Map(kinds.map((kind, index) => [kind, index]));
  let old = parent.firstChild;
  const dropOld = () => {
    const next = old.nextSibling;
    old.remove();
    old = next;
  };
  nodes.forEach((node, index) => {
    while (old && (lastIndex.get(kindOf(old)) ?? -1) < index) dropOld();
    if (old && kindOf(old) === kinds[index]) {
      morphNode(old, node);
      old = old.nextSibling;
    } else {
      parent.insertBefore(node, old);
    }
  });
  while (old) dropOld();
}

function morphNode(old, node) {
  if (old.nodeType !== Node.ELEMENT_NODE) return morphText(old, node.data);
  if (old.nodeName === "DETAILS") morphOpen(old, node.open);
  if (old.isEqualNode(node)) return;
  for (const { name } of [...old.attributes]) {
    if (!OWN_ATTRIBUTES.has(name) && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (!OWN_ATTRIBUTES.has(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const follows = old.nodeName === "PRE" && isAtEnd(old) && getSelection().isCollapsed;
  morphChildren(old, node);
  if (follows) old.scrollTop = old.scrollHeight;
}

// A block that the user has scrolled to its end goes on showing the end, as a terminal does.
function isAtEnd(block) {
  return block.scrollTop > 0 && block.scrollHeight - block.scrollTop - block.clientHeight < 2;
}

// The kernel changes a row's state when it was toggled in another view.
function morphOpen(details, open) {
  const isRecent = performance.now() - (toggledAt.get(details) ?? -Infinity) < TOGGLE_LAG;
  if (open !== drawnOpen.get(details) && !isRecent) details.open = open;
  drawnOpen.set(details, open);
}

function morphText(node, text) {
  const old = node.data;
  if (old === text) return;
  let same = 0;
  while (same < old.length && old[same] === text[same]) same++;
  if (same < OVERLAP && text.length >= LONG_TEXT) {
    // The kernel has dropped the start of a growing text. It stays here, so that nothing shifts.
    const dropped = old.indexOf(text.slice(0, OVERLAP));
    if (dropped > 0 && text.startsWith(old.slice(dropped))) {
      return node.appendData(text.slice(old.length - dropped));
    }
  }
  node.replaceData(same, old.length - same, text.slice(same));
}
