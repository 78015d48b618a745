// The CUDA focus in the status bar, and the command that changes it.

import * as vscode from "vscode";

const CHANGE_FOCUS = "simtdbg.changeFocus";

export function registerFocus(): vscode.Disposable[] {
  const item = vscode.window.createStatusBarItem("simtdbg.focus", vscode.StatusBarAlignment.Left);
  item.name = "CUDA Focus";
  item.tooltip = "Change the CUDA focus";
  item.command = CHANGE_FOCUS;

  let updates = 0;
  const update = async () => {
    const mine = ++updates;
    // The request fails while the program runs.
    const focus = await askFocus().catch(() => undefined);
    if (mine !== updates) return;
    item.text = `$(circuit-board) CUDA: ${focus ?? "host"}`;
    if (focus === undefined) item.hide();
    else item.show();
  };
  return [
    item,
    vscode.debug.onDidChangeActiveStackItem(update),
    vscode.debug.onDidTerminateDebugSession(update),
    vscode.commands.registerCommand(CHANGE_FOCUS, changeFocus),
  ];
}

/** The coordinates of the selected thread, after moving to `coordinates`. It is null for a host thread. */
async function askFocus(coordinates?: string): Promise<string | null | undefined> {
  const selected = vscode.debug.activeStackItem;
  if (selected?.session.type !== "simtdbg") return undefined;
  const request = { threadId: selected.threadId, coordinates };
  const reply = (await selected.session.customRequest("cudaFocus", request)) as { focus?: string };
  return reply.focus ?? null;
}

async function changeFocus(given?: unknown): Promise<void> {
  try {
    const current = await askFocus();
    if (current === undefined) throw new Error("Stop a simtdbg session in a kernel first.");
    const prompt = "For example: thread 5, block (1,2,0) thread (3,0,0), or sm 0 warp 1 lane 2";
    const options = { title: "CUDA Focus", prompt, value: current ?? "block 0 thread 0" };
    const coordinates = typeof given === "string" ? given : await vscode.window.showInputBox(options);
    if (coordinates) await askFocus(coordinates);
  } catch (error) {
    void vscode.window.showErrorMessage(error instanceof Error ? error.message : String(error));
  }
}
