import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { built, Editor, lineOf, mayAttach, session, source, stateOf, until } from "./editor";

const program = built("endless");
const endless = source("endless", "endless.cu");

async function spin(editor: Editor): Promise<void> {
  await editor.open({ program });
  await editor.configurationDoneRequest();
  await until(() => editor.printed.stdout === "spinning\n");
}

session("bad messages get errors, and the server goes on", async (editor) => {
  let received = "";
  editor.adapter.stdout.on("data", (data: Buffer) => (received += data.toString()));
  editor.adapter.stdin.write("Content-Length: 1\r\n\r\n{Content-Length: many\r\n\r\n{}");
  await assert.rejects(editor.send("levitate"), /no request called "levitate"/);
  assert.match(received, /not JSON[^]*no valid Content-Length/);
  await assert.rejects(editor.configurationDoneRequest(), /after "launch"/);
  await assert.rejects(editor.send("launch", {}), /Set "program"/);
  await assert.rejects(editor.send("launch", { program: "/nowhere" }), /No such file/);
  await assert.rejects(editor.send("launch", { program, backend: "abacus" }), /auto, gpu or emulator/);
  await assert.rejects(editor.send("attach", { processId: -1 }), /number of a process/);
  await editor.open({ program });
  await assert.rejects(editor.send("launch", { program }), /already/);
});

session("no arguments end the server, in any state", async (editor) => {
  const requests = `stackTrace scopes variables setVariable setExpression evaluate completions source exceptionInfo
    readMemory writeMemory disassemble dataBreakpointInfo setBreakpoints setFunctionBreakpoints setDataBreakpoints
    setInstructionBreakpoints setExceptionBreakpoints cudaFocus threads`.split(/\s+/);
  const numbers = "start count offset line column levels startFrame instructionOffset instructionCount sourceReference";
  const pester = async () => {
    for (const number of [0, 1, -1, 2 ** 31, 2 ** 63, -(2 ** 63) + 1024, 2 ** 64 - 2048]) {
      const fields = {
        ...Object.fromEntries(numbers.split(" ").map((name) => [name, number])),
        ...{ threadId: editor.threadId, frameId: editor.frameId, variablesReference: 1, source: { path: number ? "é.cu" : "" } },
        ...{ expression: "é(", text: "é😀", name: "[", value: "", data: "", memoryReference: "0xffffffffffffffff" },
        breakpoints: [{ line: number, name: "", dataId: ":", instructionReference: "0", offset: number }],
      };
      const shapes = [fields, { ...fields, frameId: number, threadId: number, variablesReference: number }, [], "x"];
      await Promise.allSettled(requests.flatMap((request) => shapes.map((shape) => editor.send(request, shape))));
    }
  };
  await pester();
  await spin(editor);
  await pester();
  await editor.go("pause");
  await pester();
  assert.equal(await editor.value("blockDim.x"), "32");
});

session("breakpoints change while a kernel runs, and it can be paused", async (editor) => {
  await spin(editor);
  await assert.rejects(editor.value("1"), /is running/);
  await editor.breakIn(endless, { at: "puts(was_released" });
  const paused = await editor.go("pause");
  assert.deepEqual([paused.reason, paused.frames[0].line], ["pause", lineOf(endless, "@spin")]);
  await editor.value("set var released = 1", "repl");
  await editor.go("continue");
  assert.equal(await editor.value("was_released"), "1");
});

session("pause ends a console command that would not", async (editor) => {
  await editor.open({ program, stopAtEntry: true });
  await editor.go("configurationDone");
  const looping = assert.rejects(editor.value("while 1\nend", "repl"), /Quit/);
  await editor.pauseRequest({ threadId: 1 });
  await looping;
});

const partings: Record<string, (editor: Editor) => unknown> = {
  disconnect: (editor) => editor.disconnectRequest({}),
  "the end of input": (editor) => editor.adapter.stdin.end(),
  SIGTERM: (editor) => editor.adapter.kill("SIGTERM"),
};

for (const [name, part] of Object.entries(partings)) {
  session(`${name} ends a launched program and its children`, async (editor) => {
    await editor.open({ program: "sh", args: ["-c", `sleep 100 & echo $!; exec ${program}`] });
    await editor.configurationDoneRequest();
    await until(() => editor.printed.stdout.includes("spinning"));
    await part(editor);
    await until(() => [editor.pid, parseInt(editor.printed.stdout)].every((pid) => "XZ".includes(stateOf(pid))));
  });

  session(`${name} releases an attached process`, async (editor) => {
    const sleeper = spawn("sleep", ["100"]);
    const pid = sleeper.pid ?? 0;
    try {
      await until(() => stateOf(pid) === "S");
      await editor.open({ processId: String(pid) }, "attach");
      await editor.setFunctionBreakpointsRequest({ breakpoints: [{ name: "exit" }] });
      await editor.go("configurationDone");
      assert.equal(stateOf(pid), "t");
      await part(editor);
      await until(() => stateOf(pid) === "S");
    } finally {
      sleeper.kill("SIGKILL");
    }
  }, mayAttach);
}
