// Tells the kernel the order of the notebook's cells, and puts back turns that a reload has lost.
// This widget is never displayed. Its model alone reaches the notebook's document.

// How much of each cell's text is sent. page.py has the same number.
const START_CHARACTERS = 200;
const RECORD = "application/vnd.nbtools.turn+json";

function startOf(cell) {
  const source = cell.sharedModel.getSource().slice(0, 2 * START_CHARACTERS);
  return [...source].slice(0, START_CHARACTERS).join("");
}

// The server abbreviates the user's home as ~, which the kernel expands again.
function serverRoot() {
  return JSON.parse(document.getElementById("jupyter-config-data").textContent).serverRoot;
}

// The id of the last turn among a cell's outputs, if it shows any.
function lastTurnIn(cell) {
  const records = (cell.outputs?.toJSON() ?? []).map((output) => output.data?.[RECORD]);
  try {
    return JSON.parse(records.findLast(Boolean).json).id;
  } catch {
    return undefined;
  }
}

function putBack(notebook, lost) {
  const cells = [...notebook.cells];
  const cell = cells.find(({ id }) => id === lost.cell);
  if (cell) {
    if (cell.sharedModel.getSource() === lost.savedSource) cell.sharedModel.setSource(lost.source);
    cell.outputs.clear();
    for (const output of lost.outputs) cell.outputs.add(output);
    return;
  }
  const index = cells.findLastIndex(({ id }) => lost.above.includes(id)) + 1;
  const { cell: id, source, outputs } = lost;
  const metadata = { trusted: true };
  notebook.sharedModel.insertCell(index, { cell_type: "code", id, source, outputs, metadata });
}

export default {
  initialize({ model }) {
    const context = model.widget_manager?.context;
    if (!context?.model?.cells) return;
    const notebook = context.model;
    const codeCells = () => [...notebook.cells].filter((cell) => cell.type === "code");
    const ids = (cells) => cells.map((cell) => cell.id);

    function report(more) {
      const client = context.sessionContext.session?.kernel?.clientId;
      const path = `${serverRoot()}/${context.localPath}`;
      const cells = codeCells().map((cell) => [cell.id, startOf(cell)]);
      model.send({ client, path, cells, ...more });
    }

    let idle = [];
    function onSave(_, state) {
      // A cell that is still running when the save starts is saved without its turn.
      if (state === "started") idle = codeCells().filter((c) => c.executionState !== "running");
      if (state === "completed") report({ saved: ids(idle) });
    }

    function onCells(_, change) {
      // A pasted copy has a new id, and the outputs of the cell that was copied.
      const added = (change.newValues ?? []).filter(Boolean);
      report({ added: Object.fromEntries(added.map((cell) => [cell.id, lastTurnIn(cell)])) });
    }

    const onRename = () => report();
    notebook.cells.changed.connect(onCells);
    context.pathChanged.connect(onRename);
    context.saveState.connect(onSave);
    model.on("msg:custom", ({ client, lost }) => {
      // Every page on this kernel gets each message.
      if (client !== context.sessionContext.session?.kernel?.clientId) return;
      for (const turn of lost ?? []) putBack(notebook, turn);
      report();
    });
    report();

    return () => {
      notebook.cells?.changed.disconnect(onCells);
      context.pathChanged.disconnect(onRename);
      context.saveState.disconnect(onSave);
    };
  },
};
