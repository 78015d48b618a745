import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { built, type Editor, isEmulated, lineOf, mayAttach, session, source, type Stop } from "./editor";

const program = built("hang", "stuck");
const stuck = source("hang", "stuck.cu");

/** Lets the program run until a pause finds only the stuck block, with one thread apart from the rest. */
async function pauseInHang(editor: Editor): Promise<Stop> {
  for (;;) {
    await sleep(300);
    const stop = await editor.go("pause");
    const groups = (await editor.threadsRequest()).body.threads.filter(({ name }) => name.includes(": block "));
    const waiter = groups.find(({ name }) => /^1 at .*block \(3,0,0\) thread \(0,0,0\)$/.test(name));
    if (waiter && groups.every(({ name }) => name.includes("block (3,0,0)"))) {
      assert.equal(groups.reduce((sum, { name }) => sum + parseInt(name), 0), 128);
      const frames = (await editor.stackTraceRequest({ threadId: waiter.id })).body.stackFrames;
      editor.frameId = frames[0].id;
      return { ...stop, threadId: waiter.id, frames };
    }
    await editor.continueRequest(stop);
  }
}

async function lookAtHang(editor: Editor): Promise<void> {
  const { frames, threadId } = await pauseInHang(editor);
  const kernel = frames.find(({ name }) => name.startsWith("consume<<<(4,1,1),(128,1,1)>>>"));
  assert.equal(kernel?.line, lineOf(stuck, "if (threadIdx.x == 0)"));
  assert.equal(await editor.value("blockIdx.x"), "3");
  assert.notDeepEqual(await editor.children(await editor.scope("Registers")), {});

  const memoryReference = frames[0].instructionPointerReference ?? "";
  const listing = await editor.disassembleRequest({ memoryReference, instructionOffset: -2, instructionCount: 5 });
  const instructions = listing.body?.instructions ?? [];
  assert.deepEqual(instructions.map(({ presentationHint }) => presentationHint), Array(5).fill("normal"));
  assert.equal(instructions[2].address, memoryReference);
  const stepped = await editor.go("stepIn", { threadId, granularity: "instruction" });
  assert.notEqual(stepped.frames[0].instructionPointerReference, memoryReference);
}

session("a hang in optimised code is paused and looked at", async (editor) => {
  await editor.open({ program, args: ["100"] });
  await editor.configurationDoneRequest();
  await lookAtHang(editor);
});

session("a kernel that is attached to ends well after a disconnect", async (editor) => {
  const child = spawn(program, ["15"]);
  try {
    const outcome = Promise.all([once(child.stdout, "data"), once(child, "exit")]);
    // Time for the driver to start.
    await sleep(3000);
    await editor.open({ processId: child.pid, stopAtEntry: false }, "attach");
    await editor.configurationDoneRequest();
    await lookAtHang(editor);
    await editor.disconnectRequest({});
    assert.deepEqual(await outcome, [[Buffer.from("512\n")], [0, null]]);
  } finally {
    child.kill("SIGKILL");
  }
}, !isEmulated && mayAttach);
