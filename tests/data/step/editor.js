// Debugs kernels with Microsoft's client, and holds every message of the server against the protocol's schema.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { DebugClient } = require("@vscode/debugadapter-testsupport");
const Ajv = require("ajv-draft-04");

const given = JSON.parse(process.argv[2]);
const { lines } = given;
const findSchema = "import importlib.metadata as m; print(*(f.locate() for f in m.files('debugpy') if f.name == 'debugProtocol.json'))";
const schema = require(execFileSync("python3", ["-c", findSchema]).toString().trim());
const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema(schema, "dap");
const seen = new Set();

function validate(message) {
  const name = message.event ?? message.command;
  const kind = name[0].toUpperCase() + name.slice(1) + (message.event ? "Event" : "Response");
  const definition = message.success === false ? "ErrorResponse" : kind;
  assert.ok(ajv.validate(`dap#/definitions/${definition}`, message), `${ajv.errorsText()} in ${JSON.stringify(message)}`);
  seen.add(definition);
}

/** Starts a session, in which `prepare` sets the breakpoints, and gives it at its first stop. */
async function start(configuration, prepare) {
  const client = new DebugClient(given.command, "dap", "ocannl");
  client.defaultTimeout = 120_000;
  const dispatch = client.dispatch.bind(client);
  client.dispatch = (text) => (validate(JSON.parse(text)), dispatch(text));
  client.printed = "";
  client.on("output", ({ body }) => (client.printed += body.output));
  client.ask = async (command, args) => (await client.send(command, args)).body;
  client.move = async (command, args) => {
    const [{ body }] = await Promise.all([client.waitForEvent("stopped"), client.ask(command, { threadId: client.stopped?.threadId, ...args })]);
    client.stopped = body;
    client.frames = (await client.ask("stackTrace", { threadId: body.threadId })).stackFrames;
    return client.frames[0];
  };
  client.value = async (expression) => (await client.ask("evaluate", { expression, frameId: client.frames[0].id })).result;
  client.type = (expression) => client.move("evaluate", { expression, context: "repl" });
  client.list = async ({ variablesReference }, more) => {
    const { variables } = await client.ask("variables", { variablesReference, ...more });
    return Object.fromEntries(variables.map((it) => [it.name, it]));
  };
  client.end = async () => {
    const ends = ["exited", "terminated"].map((it) => client.waitForEvent(it));
    await client.ask("continue", { threadId: 1 });
    const [{ body }] = await Promise.all(ends);
    await client.stop();
    return body.exitCode;
  };
  await client.start();
  await Promise.all([client.waitForEvent("initialized"), client.initializeRequest({ adapterID: "ocannl", pathFormat: "path", supportsVariableType: true })]);
  const launched = client.ask("launch", configuration);
  await prepare(client);
  await client.move("configurationDone");
  await launched;
  return client;
}

async function stepsAndValues() {
  const [source, changes] = [{ path: given.source }, []];
  const breakpoints = [{ line: lines.calling, condition: "i == 70" }, { line: lines.nothing, condition: "0" }, { line: lines.outside }, { line: 1, condition: "(" }];
  const client = await start(given.shapes, async (client) => {
    client.on("breakpoint", ({ body }) => changes.push(body.breakpoint));
    const set = await client.ask("setBreakpoints", { source, breakpoints });
    assert.match(set.breakpoints[3].message, /needs a value/);
  });
  assert.deepEqual(changes.map((it) => [it.verified, it.line]), [[true, lines.calling], [true, lines.flags], [false, undefined]]);
  assert.deepEqual([client.stopped.reason, client.frames[0].line, client.frames[0].source.path], ["breakpoint", lines.calling, given.source]);
  const { threads } = await client.ask("threads");
  assert.match(threads[0].name, /^warp 0, thread \(6,0,0\) of block \(1,0,0\): lanes 0-31 active/);
  assert.equal(threads.length, 2);

  const { scopes } = await client.ask("scopes", { frameId: client.frames[0].id });
  const [locals, args, lanes, builtIns, memory, registers] = await Promise.all(scopes.map((it) => client.list(it)));
  assert.deepEqual([locals.i.value, locals.i.type, args.mode.value], ["70", "int", "Doubled"]);
  assert.equal((await client.list((await client.list(locals.p)).tag))["[1]"].value, "-70");
  assert.match(lanes.i.value, /^\{64, 65, .*, 95\}$/);
  assert.equal((await client.list(builtIns.blockIdx)).x.value, "1");
  assert.equal(memory.weights.value, "{1, 2, 4}");
  assert.ok(Object.values(registers).some((it) => it.value === "70"));
  assert.equal(args.out.indexedVariables, 100);
  const page = await client.list(args.out, { filter: "indexed", start: 2, count: 2 });
  assert.deepEqual(Object.values(page).map((it) => it.value), ["52", "93"]);
  const typed = async (expression) => (await client.ask("evaluate", { expression, context: "repl" })).result;
  assert.deepEqual([await typed("n"), await typed("n * 2"), await typed("p -i")], ["100", "200", "-i = -70"]);
  await assert.rejects(client.ask("stackTrace", { threadId: 3 }), /there is no warp 2/);
  await assert.rejects(client.value("i +"), /needs a value/);

  const { dataId } = await client.ask("dataBreakpointInfo", { variablesReference: args.out.variablesReference, name: "[97]" });
  assert.equal((await client.ask("dataBreakpointInfo", { variablesReference: scopes[0].variablesReference, name: "i" })).dataId, null);
  await client.ask("setDataBreakpoints", { breakpoints: [{ dataId }] });
  assert.equal((await client.move("stepIn")).line, lines["first call"]);
  assert.equal((await client.move("stepIn")).name, "square (inlined)");
  await client.move("stepOut");
  await client.move("stepOut");
  assert.equal((await client.move("next")).line, lines.storing);
  const before = client.frames[0].instructionPointerReference;
  const after = (await client.move("next", { granularity: "instruction" })).instructionPointerReference;
  const { instructions } = await client.ask("disassemble", { memoryReference: before, instructionOffset: -1, instructionCount: 3 });
  assert.deepEqual(instructions.slice(1).map((it) => it.address), [before, after]);
  assert.equal((await client.move("stepBack", { granularity: "instruction" })).instructionPointerReference, before);
  await client.move("stepBack");
  assert.equal((await client.move("stepBack")).line, lines.point);
  await client.move("continue");
  await client.move("continue");
  assert.deepEqual([client.stopped.reason, client.stopped.threadId, await client.value("i")], ["data breakpoint", 2, "97"]);
  await client.move("reverseContinue");
  assert.deepEqual([client.stopped.reason, await client.value("i")], ["breakpoint", "70"]);
  await client.type("lane 9");
  assert.equal(await client.value("i"), "73");
  await client.type("who out[3]");
  assert.deepEqual([client.frames[0].line, await client.value("i")], [lines.storing, "3"]);
  await client.ask("setBreakpoints", { source, breakpoints: [] });
  await client.ask("setDataBreakpoints", { breakpoints: [] });
  assert.equal(await client.end(), 0);
  assert.ok(client.printed.includes(given.results), client.printed);
}

async function race() {
  const client = await start(given.race, (client) => client.ask("setExceptionBreakpoints", { filters: ["findings"] }));
  assert.deepEqual([client.stopped.reason, client.frames[0].line], ["exception", lines.filling]);
  const { exceptionId, description } = await client.ask("exceptionInfo", { threadId: client.stopped.threadId });
  assert.equal(exceptionId, "error[races]");
  assert.match(description, /race on shared `tile`/);
  assert.equal((await client.type("side")).line, lines.reading);
  await client.ask("setExceptionBreakpoints", { filters: [] });
  assert.equal(await client.end(), 1);
}

async function capture() {
  const client = await start({ capture: given.capture }, (client) => client.ask("setFunctionBreakpoints", { breakpoints: [{ name: "saxpy" }] }));
  const { source, line } = client.frames[0];
  const { content } = await client.ask("source", { source, sourceReference: source.sourceReference });
  const store = content.split("\n").findIndex((it) => it.includes("y[i] =")) + 1;
  assert.ok(line < store);
  const set = await client.ask("setBreakpoints", { source, breakpoints: [{ line: store }] });
  assert.ok(set.breakpoints[0].verified);
  assert.equal((await client.move("continue")).line, store);
  await client.ask("setBreakpoints", { source, breakpoints: [] });
  assert.equal(await client.end(), 0);
  assert.match(client.printed, /The results match/);
}

(async () => {
  await stepsAndValues();
  await race();
  await capture();
  assert.ok(seen.size >= 30, [...seen].join(" "));
})().catch((error) => {
  console.error(error);
  process.exit(1);
});
