// Puts a view of the running turn wherever the page shows the turn's output.
//
// The widget itself is never displayed, since a notebook that is saved meanwhile would keep a
// reference to it. The output is plain HTML with a class that marks it as a slot, and each slot
// gets a view in the place of its own content. If the page has no slot when a call needs approval,
// a view floats in the window's corner.

// Milliseconds for which the final page may yet arrive after the widget has closed.
const LAST_LOOK = 1000;

// Keeps in `whole` all that a view which is added later needs in order to catch up.
function accumulate(whole, patch) {
  const rows = { ...whole.rows, ...patch.rows };
  for (const name of ["began", "head", "order"]) whole[name] = patch[name] ?? whole[name];
  whole.rows = Object.fromEntries((whole.order ?? []).map((key) => [key, rows[key]]));
  if (patch.clear) whole.answer = [];
  if (patch.tail === undefined) return;
  // Of the last piece only the settled part still counts.
  const last = whole.answer.pop();
  if (last?.settled) whole.answer.push({ ...last, tail: "" });
  whole.answer.push({ began: patch.began, settled: patch.settled, tail: patch.tail });
}

function isAsking(whole) {
  return Object.values(whole.rows).some((markup) => markup.includes("<button data-do='allow'>"));
}

function makeDock() {
  const dock = document.createElement("aside");
  dock.className = "nbt-dock jp-ThemedContainer";
  dock.append("This turn is still running, and its output is not on the page.");
  document.body.append(dock);
  return dock;
}

function mount(model) {
  const send = (message) => model.send(message);
  const slots = document.getElementsByClassName(model.get("slot"));
  const notebook = model.widget_manager?.context;
  const views = new Map();
  const whole = { answer: [] };
  let isReady = false;
  let isOver = false;
  let dock = null;
  // For each element that holds an output: the timeline in it, and the reader's place in that.
  const places = new Map();

  function addView(parent) {
    const view = timeline(send);
    for (const patch of [whole, ...whole.answer]) view.apply(patch);
    const covered = [...parent.children];
    for (const child of covered) child.remove();
    parent.append(view.root);
    views.set(parent, { ...view, covered });
  }

  function look() {
    if (notebook?.isDisposed) return close();
    if (isOver) return carryPlacesOver();
    // Outside JupyterLab, only a slot proves that this script runs where the user can see it.
    if (!isReady && (notebook || slots.length)) {
      isReady = true;
      // JupyterLab has one window for all outputs, so it can use this script again for later turns.
      send({ do: "ready", keeps: Boolean(notebook) });
    }
    if (!whole.head) return;
    if (slots.length) dock?.remove();
    for (const parent of views.keys()) {
      // JupyterLab takes cells that are out of sight off the page, and puts them back later.
      if (!parent.parentNode) views.delete(parent);
    }
    for (const slot of slots) {
      if (!views.has(slot)) addView(slot);
    }
    if (!slots.length && !dock?.isConnected && isAsking(whole)) {
      dock = makeDock();
      addView(dock);
      dock.querySelector(".nbt-choices")?.scrollIntoView({ block: "nearest" });
    }
  }

  // The kernel is about to replace the output with the final page.
  function notePlaces() {
    isOver = true;
    const hosts = new Set([...places.keys(), ...[...slots].map((slot) => slot.parentElement)]);
    for (const host of hosts) {
      const root = host.querySelector(".nbt-live") ?? host.querySelector(".nbt");
      if (root) places.set(host, { root, place: notePlace(root) });
    }
  }

  function carryPlacesOver() {
    for (const [host, noted] of places) {
      const root = host.querySelector(".nbt");
      if (!root?.isConnected || noted.root.isConnected) continue;
      restorePlace(root, noted.place);
      noted.root = root;
    }
  }

  function receive(message) {
    if (message.ping) return send({ do: "here" });
    if (message.ending) return notePlaces();
    const patch = { ...message, began: performance.now() - message.now * 1000 };
    accumulate(whole, patch);
    for (const view of views.values()) view.apply(patch);
    look();
  }

  function close() {
    isOver = true;
    clearInterval(timer);
    dock?.remove();
    setTimeout(() => {
      observer.disconnect();
      for (const view of views.values()) view.root.replaceWith(...view.covered);
    }, LAST_LOOK);
  }

  function tick() {
    // A kernel that has died or restarted never closes its widgets.
    const status = notebook?.sessionContext?.session?.kernel?.status;
    const isGone = notebook && (!status || /dead|restarting/.test(status));
    if (isGone) return close();
    for (const view of views.values()) view.clock();
  }

  const timer = setInterval(tick, 100);
  const observer = new MutationObserver(look);
  observer.observe(document.body, { childList: true, subtree: true });
  model.on("msg:custom", receive);
  look();
  return close;
}

const widget = {
  initialize({ model }) {
    // The kernel offers another widget to each page that connects, and every page gets them all.
    const page = model.widget_manager ?? globalThis;
    const mounted = (page.nbtoolsSlots ??= new Set());
    const slot = model.get("slot");
    if (mounted.has(slot)) return;
    mounted.add(slot);
    const close = mount(model);
    return () => {
      mounted.delete(slot);
      close();
    };
  },
};
