// One view of a running turn. It patches rows that the kernel drew, and reports clicks. It builds
// no markup from data.

const FRAME = `<div class="nbt-box">
  <div class="nbt-head"><span style="display:contents"></span><button data-do="stop">■ Stop</button></div>
  <div class="nbt-rows"></div>
</div><div class="nbt-answer"></div>`;
// Milliseconds for which a new Allow button is inert. A press so early was aimed at something else.
const ARMING = 400;
// Milliseconds for which a pressed mouse button keeps the rows still.
const LONGEST_HOLD = 3000;

function seconds(value) {
  return value < 100 ? `${Math.max(value, 0).toFixed(1)} s` : `${Math.round(value)} s`;
}

function timeline(send) {
  const root = document.createElement("div");
  root.className = "nbt nbt-live tex2jax_ignore mathjax_ignore jp-RenderedHTMLCommon jp-RenderedHTML";
  root.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes Enter and letters for itself.
  root.innerHTML = FRAME;
  const [head, list] = root.querySelectorAll(".nbt-head > span, .nbt-rows");
  const drawAnswer = growingAnswer(root.querySelector(".nbt-answer"));
  const rows = new Map();
  let began = performance.now();
  // While the mouse is down, patches wait here, so that it comes up on what it went down on.
  let held = null;
  let holdTimer;
  let pressedEarly = false;

  function clock() {
    const now = (performance.now() - began) / 1000;
    root.style.setProperty("--now", now.toFixed(3));
    for (const cell of root.querySelectorAll("[data-since]")) {
      const words = seconds(now - cell.dataset.since);
      if (cell.firstChild) cell.firstChild.data = words;
      else cell.append(words);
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

  function armNewButtons() {
    for (const button of root.querySelectorAll("[data-do^=allow]:not([aria-disabled])")) {
      button.setAttribute("aria-disabled", "true");
      setTimeout(() => button.setAttribute("aria-disabled", "false"), ARMING);
    }
  }

  function apply(patch) {
    began = Math.min(began, patch.began);
    if (held) return held.push(patch);
    const selection = noteSelection(root);
    if (patch.head) morph(head, patch.head);
    if (patch.order) arrange(patch.order);
    for (const [key, markup] of Object.entries(patch.rows ?? {})) morph(rows.get(key), markup);
    drawAnswer(patch);
    armNewButtons();
    clock();
    restoreSelection(root, selection);
  }

  function hold() {
    held ??= [];
    clearTimeout(holdTimer);
    holdTimer = setTimeout(release, LONGEST_HOLD);
    // The click comes after "pointerup", and must find the rows unchanged too.
    addEventListener("pointerup", () => setTimeout(release), { once: true, capture: true });
  }

  function release() {
    const waiting = held ?? [];
    held = null;
    waiting.forEach(apply);
  }

  function decide(control, action) {
    const choices = control.closest(".nbt-choices");
    const row = choices.closest("[data-key]");
    // The controls are about to go. From the call's own row, Tab leads on to the next call.
    row.querySelector("summary").focus({ preventScroll: true });
    for (const other of choices.children) other.disabled = true;
    send({ do: action, key: row.dataset.key, reason: choices.querySelector("input").value });
  }

  function toggled(summary) {
    const details = summary.parentElement;
    const row = details.closest("[data-key]");
    // Other things that open, inside a row, are no business of the kernel's.
    if (row.querySelector("summary") !== summary) return;
    toggledAt.set(details, performance.now());
    send({ do: details.open ? "close" : "open", key: row.dataset.key });
  }

  const isInert = (control) => control.getAttribute("aria-disabled") === "true";

  root.addEventListener("pointerdown", ({ target, button }) => {
    pressedEarly = isInert(target);
    if (button === 0) hold();
  });
  root.addEventListener("pointercancel", release);
  // JupyterLab would take the focus to the cell, and scroll to it in the middle of a press.
  root.addEventListener("mousedown", (event) => {
    if (event.button === 0 && event.target.closest("summary, button, input")) event.stopPropagation();
  });
  root.addEventListener("click", ({ target, detail }) => {
    if (target.matches(".nbt-head > button")) {
      target.disabled = true;
      send({ do: "stop" });
    } else if (target.matches(".nbt-choices > button")) {
      // `detail` is 0 for a key, and 2 for a double click, which may land on the next call.
      const isStray = isInert(target) || detail > 1 || (detail === 1 && pressedEarly);
      if (!isStray) decide(target, target.dataset.do);
    } else if (target.closest("summary")) {
      toggled(target.closest("summary"));
    }
  });
  root.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    // While an input method composes Chinese, Enter picks a word.
    const isTyping = event.target.matches(".nbt-choices > input") && !event.isComposing;
    if (isTyping) decide(event.target, "deny");
    // The focus moves on after a decision, and the same key must not act there as well.
    if (isTyping || event.repeat) event.preventDefault();
  });
  return { root, apply, clock };
}
