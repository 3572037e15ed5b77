// Draws a streaming answer in `element`. Returns the function that applies a patch to it.
function growingAnswer(element) {
  const SCROLLERS = ".nbt-scroll, .nbt-listing";
  const BODY = "tbody, pre > code";
  let tail = [];

  // A long table or listing comes in pieces, and each later piece joins the first.
  function append(markup) {
    const template = document.createElement("template");
    template.innerHTML = markup;
    const added = [];
    const piece = template.content.firstElementChild;
    const whole = element.lastElementChild?.querySelector(BODY);
    if (markup.startsWith("<!--continued-->") && whole && piece?.querySelector(BODY)) {
      added.push(...piece.querySelector(BODY).childNodes);
      whole.append(...added);
      piece.remove();
    }
    added.push(...template.content.childNodes);
    element.append(template.content);
    return added;
  }

  return (patch) => {
    if (patch.clear) element.replaceChildren();
    if (patch.tail === undefined) return;
    const scrolled = [...element.querySelectorAll(SCROLLERS)].map((box) => box.scrollLeft);
    for (const node of tail) node.remove();
    append(patch.settled ?? "");
    tail = append(patch.tail);
    element.querySelectorAll(SCROLLERS).forEach((box, index) => {
      if (scrolled[index]) box.scrollLeft = scrolled[index];
    });
  };
}
