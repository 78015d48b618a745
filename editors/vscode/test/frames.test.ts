import assert from "node:assert/strict";
import { join } from "node:path";
import { built, lineOf, session, setting, source } from "./editor";

session("Python frames", async (editor) => {
  const script = source("api_stack", "train.py");
  await editor.open({ program: "python3", args: [script, built("api_stack", "libextension.so")] });
  await editor.setFunctionBreakpointsRequest({ breakpoints: [{ name: "cudaStreamSynchronize" }] });
  const frame = (await editor.go("configurationDone")).frames.find((frame) => frame.source?.path === script);
  assert.deepEqual([frame?.name, frame?.line], ["forward", lineOf(script, "return float(")]);
});

session("base classes, bit fields and divergent lanes", async (editor) => {
  const file = source("language", "language.cu");
  await editor.open({ program: built("language") });
  await editor.breakIn(file, { at: "@even" });
  await editor.go("configurationDone");
  const { particle } = await editor.children(await editor.scope("Locals"));
  const [base] = Object.values(await editor.children(particle));
  const { high } = await editor.children(base);
  assert.deepEqual([high.value, high.evaluateName], ["17", "particle.high"]);
  const { me } = await editor.children(await editor.scope("Warp"));
  assert.deepEqual(Object.keys(await editor.children(me)).slice(0, 3), ["lane 0 (focus)", "lane 1 (divergent)", "lane 2"]);
  assert.equal((await editor.go("stepIn")).frames[0].name, "geometry::twice<int>");
  assert.match((await editor.children(await editor.scope("Warp"))).value.value, /^0, -, 2, -, /);
});

session("a launching frame has its variables", async (editor) => {
  await editor.open({ program: built("scopes"), args: ["pass"] });
  await editor.breakIn(source("scopes", "scopes.cu"), { at: "@fill" });
  const { frames } = await editor.go("configurationDone");
  editor.frameId = frames.find((frame) => frame.name.startsWith("pass"))?.id;
  const { count, round } = await editor.children(await editor.scope("Locals"));
  assert.deepEqual([count.value, round.value, await editor.value("::count")], ["10", "0", "1000"]);
});

session("a core file", async (editor) => {
  await editor.open({ coreFile: join(setting("PROGRAMS"), "cores/assert_G.core.gz") });
  const stop = await editor.go("configurationDone");
  assert.deepEqual([stop.reason, stop.text], ["exception", "Warp Assert"]);
  editor.frameId = stop.frames.find((frame) => frame.name.startsWith("asserts<<<"))?.id;
  assert.equal(await editor.value("threadIdx.x"), "37");
  await assert.rejects(editor.continueRequest(stop), /core file/);
});
