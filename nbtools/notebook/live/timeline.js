// Patches rows that the kernel drew, and reports clicks. It builds no markup from data.

const FRAME = `<div class="nbt-box">
  <div class="nbt-head"><span style="display:contents"></span><button data-do="stop">■ Stop</button></div>
  <div class="nbt-rows"></div>
</div><div class="nbt-answer"></div>`;

function seconds(value) {
  return value < 100 ? `${Math.max(value, 0).toFixed(1)} s` : `${Math.round(value)} s`;
}

function timeline(model) {
  const root = document.createElement("div");
  root.className = "nbt nbt-live tex2jax_ignore mathjax_ignore jp-RenderedHTMLCommon jp-RenderedHTML";
  root.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes Enter and letters for itself.
  root.innerHTML = FRAME;
  const [head, list] = root.querySelectorAll(".nbt-head > span, .nbt-rows");
  const drawAnswer = growingAnswer(root.querySelector(".nbt-answer")); // From answer.js.
  const rows = new Map();
  let began = performance.now();

  function clock() {
    const now = (performance.now() - began) / 1000;
    root.style.setProperty("--now", now.toFixed(3));
    for (const cell of root.querySelectorAll("[data-since]")) {
      cell.textContent = seconds(now - cell.dataset.since);
    }
  }

  function arrange(order) {
    for (const [key, row] of rows) {
      if (!order.includes(key)) {
        row.remove();
        rows.delete(key);
      }
    }
    order.forEach((key, index) => {
      if (rows.has(key)) return;
      const row = document.createElement("div");
      row.dataset.key = key;
      rows.set(key, row);
      list.insertBefore(row, list.children[index] ?? null);
    });
  }

  // The kernel may not have heard of a toggle yet, so what is on screen decides.
  function redraw(row, markup) {
    const open = row.querySelector("details")?.open;
    const focused = row.contains(document.activeElement);
    const scrolled = [...row.querySelectorAll("pre")].map((pre) => pre.scrollTop);
    row.innerHTML = markup;
    const details = row.querySelector("details");
    if (details && open !== undefined) details.open = open;
    if (focused) row.querySelector("summary")?.focus({ preventScroll: true });
    row.querySelectorAll("pre").forEach((pre, index) => {
      if (scrolled[index]) pre.scrollTop = scrolled[index];
    });
  }

  function apply(patch) {
    began = Math.min(began, performance.now() - patch.now * 1000);
    if (patch.head) head.innerHTML = patch.head;
    if (patch.order) arrange(patch.order);
    for (const [key, markup] of Object.entries(patch.rows ?? {})) redraw(rows.get(key), markup);
    drawAnswer(patch);
    clock();
  }

  function act(control, action) {
    const row = control.closest("[data-key]");
    for (const other of row?.querySelectorAll("button, input") ?? [control]) other.disabled = true;
    model.send({ do: action, key: row?.dataset.key, reason: row?.querySelector("input").value });
  }

  root.addEventListener("click", ({ target, detail }) => {
    // The second click of a double click may land on the next call's button.
    if (target.matches(".nbt-head > button, .nbt-choices > button") && detail < 2) {
      act(target, target.dataset.do);
    } else if (target.closest(".nbt-row")) {
      const open = !target.closest("details").open;
      model.send({ do: open ? "open" : "close", key: target.closest("[data-key]").dataset.key });
    }
  });
  root.addEventListener("keydown", (event) => {
    // While an input method composes Chinese, Enter picks a word.
    const typing = event.target.matches(".nbt-choices > input") && !event.isComposing;
    if (typing && event.key === "Enter") act(event.target, "deny");
  });
  model.on("msg:custom", apply);
  return { root, clock };
}

export default () => {
  let view;
  return {
    // This runs before anything is shown. The kernel displays the widget only after "ready",
    // so a front end that cannot run it, or cannot be heard, never shows an error.
    initialize({ model }) {
      view = timeline(model);
      const timer = setInterval(view.clock, 100);
      model.send({ do: "ready" });
      return () => clearInterval(timer);
    },
    render({ el }) {
      el.append(view.root);
    },
  };
};
