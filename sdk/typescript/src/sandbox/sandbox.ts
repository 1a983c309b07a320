import { host } from "#host";
import { type CallOptions, undoOnAbort } from "../http/abort.js";
import { Api, type Options } from "../http/api.js";
import { type Artifact, toArtifact } from "./artifacts.js";
import {
  batch,
  type BatchOptions,
  type BatchResult,
  type Hits,
  type Step,
  toHits,
} from "./batch.js";
import { Browser } from "./browser.js";
import { Desktop } from "./desktop.js";
import { type CellResult, CodeContexts, runCode, type RunCodeOptions } from "./code.js";
import { toList } from "../http/codec.js";
import { type Cmd, Command, run, type RunOptions, start, type StartOptions } from "./commands.js";
import { debug, type DebugOptions, DebugSession } from "./debug.js";
import { EventLog } from "./events.js";
import { SandboxFiles } from "./files.js";
import { forward, type ForwardOptions } from "./forward.js";
import type * as wire from "../generated/api.js";
import { Git } from "./git.js";
import type { Forward, LocalPath } from "../host.js";
import { Lsp } from "./lsp.js";
import { Service } from "./service.js";
import { type Preview, toPreview } from "./previews.js";
import type { Result } from "./results.js";
import { type Snapshot, snapshotId, toSnapshot } from "../snapshots.js";
import { type AiTools, aiTools, type Definitions, type Tools, tools } from "./tools.js";
import { Transport } from "../http/transport.js";

export interface CreateOptions extends Options<wire.SandboxSpec, "snapshot"> {
  /** Starts from this snapshot, with its processes. */
  snapshot?: Snapshot | string;
}

export type ListOptions = Options<{ state?: wire.State; metadata?: Record<string, string> }>;

function defaultSandboxes(): Sandboxes {
  return new Sandboxes(new Api(new Transport({})));
}

/** `await using` kills a sandbox that `create` or `fork` made, and leaves any other alone. */
export class Sandbox extends EventLog implements AsyncDisposable {
  readonly #api: Api;
  readonly #owned: boolean;
  readonly #template: string;
  readonly id: string;
  readonly files: SandboxFiles;
  readonly git: Git;
  readonly lsp: Lsp;
  readonly service: Service;
  readonly browser: Browser;
  readonly desktop: Desktop;
  readonly contexts: CodeContexts;

  constructor(api: Api, { id, template }: { id: string; template: string }, owned: boolean) {
    super(api.at(id), "/sandboxes/{}");
    this.#api = api.at(id);
    this.#owned = owned;
    this.#template = template;
    this.id = id;
    this.files = new SandboxFiles(this.#api);
    this.git = new Git(this.#api);
    this.lsp = new Lsp(this.#api);
    this.service = new Service(this.#api);
    this.browser = new Browser(this.#api);
    this.desktop = new Desktop(this.#api);
    this.contexts = new CodeContexts(api, id);
  }

  /** Short for `new Client().sandboxes.create`. */
  static async create(options?: CreateOptions): Promise<Sandbox> {
    return defaultSandboxes().create(options);
  }

  static async get(idOrName: string, options?: CallOptions): Promise<Sandbox> {
    return defaultSandboxes().get(idOrName, options);
  }

  static async list(options?: ListOptions): Promise<Sandbox[]> {
    return defaultSandboxes().list(options);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.#owned) await this.kill();
  }

  // Lifecycle

  info(options?: CallOptions): Promise<wire.SandboxInfo> {
    return this.#api.call("GET /sandboxes/{}", options);
  }

  metrics(options?: CallOptions): Promise<wire.Metrics> {
    return this.#api.call("GET /sandboxes/{}/metrics", options);
  }

  /** Lets the sandbox live at least `ttl` seconds from now. Null removes the expiry. */
  extend(ttl: number | null, options?: CallOptions): Promise<wire.SandboxInfo> {
    return this.#api.call("POST /sandboxes/{}/extend", { ...options, body: { ttl } });
  }

  /** Changes only what is given. `metadata` replaces all labels, and `name: ""` removes the name. */
  update({ signal, ...body }: Options<wire.SandboxUpdate>): Promise<wire.SandboxInfo> {
    return this.#api.call("PATCH /sandboxes/{}", { body, signal });
  }

  /** Files stay. Processes stay if only `memoryMib` changes, and otherwise end. */
  resize({ signal, ...body }: Options<wire.Resources>): Promise<wire.SandboxInfo> {
    return this.#api.call("POST /sandboxes/{}/resize", { body, signal });
  }

  /** Resolves once the state is safely stored. With `memory: false`, only the disk is kept. */
  pause({ signal, ...body }: Options<wire.PauseRequest> = {}): Promise<wire.SandboxInfo> {
    return this.#api.call("POST /sandboxes/{}/pause", { body, signal });
  }

  resume(options?: CallOptions): Promise<wire.SandboxInfo> {
    return this.#api.call("POST /sandboxes/{}/resume", options);
  }

  /** With `memory: false`, the snapshot has only the disk, and the sandbox is not interrupted. */
  snapshot({ signal, ...body }: Options<wire.SnapshotRequest> = {}): Promise<Snapshot> {
    const request = async () =>
      toSnapshot(this.#api, await this.#api.call("POST /sandboxes/{}/snapshots", { body }));
    return undoOnAbort(signal, request, (snapshot) => snapshot.delete());
  }

  /** Makes a template of its files. `changes` are Dockerfile lines, such as `CMD` and `ENV`. */
  commit(
    name: string,
    { signal, ...rest }: Options<wire.CommitRequest, "name"> = {},
  ): Promise<wire.TemplateInfo> {
    return this.#api.call("POST /sandboxes/{}/commit", { body: { ...rest, name }, signal });
  }

  /** Turns this sandbox back to a snapshot, which may be given by id or name. */
  rollback(snapshot: Snapshot | string, options?: CallOptions): Promise<wire.SandboxInfo> {
    const body = { snapshot: snapshotId<never>(snapshot) };
    return this.#api.call("POST /sandboxes/{}/rollback", { ...options, body });
  }

  /** Makes copies with live processes, or with `memory: false` of the disk. A failure leaves none. */
  fork(
    count = 1,
    { signal, ...rest }: Options<wire.ForkRequest, "count"> = {},
  ): Promise<Sandbox[]> {
    const request = async () => {
      const infos = await this.#api.call("POST /sandboxes/{}/fork", { body: { ...rest, count } });
      return infos.map((info) => new Sandbox(this.#api, info, true));
    };
    return undoOnAbort(signal, request, (forks) => Promise.all(forks.map((fork) => fork.kill())));
  }

  /** Resolves once its processes are gone. A second call does nothing. */
  async kill(options?: CallOptions): Promise<void> {
    await this.#api.call("DELETE /sandboxes/{}", options);
  }

  // Commands and code

  /** Runs a command to its end. A command that fails is a result. An abort kills it. */
  run(cmd: Cmd, options: RunOptions = {}): Promise<Result> {
    return run(this.#api, this.id, cmd, options);
  }

  /** Starts a command in the background. */
  start(cmd: Cmd, options: StartOptions = {}): Promise<Command> {
    return start(this.#api, this.id, cmd, options);
  }

  async command(id: string, options?: CallOptions): Promise<Command> {
    const command = new Command(this.#api, this.id, id);
    await command.info(options);
    return command;
  }

  /** Oldest first. Includes ended commands. */
  async commands(options?: CallOptions): Promise<Command[]> {
    const infos = await this.#api.list("GET /sandboxes/{}/commands", options);
    return infos.map(({ id }) => new Command(this.#api, this.id, id));
  }

  /** Runs a cell, by default in Python. A failure is a result. An abort interrupts its context. */
  runCode(code: string, options: RunCodeOptions = {}): Promise<CellResult> {
    return runCode(this.#api, this.id, code, options);
  }

  /** Runs a notebook file of the sandbox's. `timeout` is for each cell. */
  runNotebook(
    path: string,
    { signal, ...rest }: Options<wire.NotebookSpec, "path"> = {},
  ): Promise<wire.NotebookResult> {
    return this.#api.call("POST /sandboxes/{}/notebooks", { body: { ...rest, path }, signal });
  }

  // Network

  /** Replaces the policy. Open connections that it forbids are closed by the time this resolves. */
  setNetwork({ signal, ...body }: Options<wire.Network>): Promise<wire.SandboxInfo> {
    return this.#api.call("PUT /sandboxes/{}/network", { body, signal });
  }

  /** Replaces the sandbox's secrets. Commands started from now on get their variables. */
  setSecrets(names: readonly string[], options?: CallOptions): Promise<wire.SandboxInfo> {
    const body = { secrets: names as string[] };
    return this.#api.call("PUT /sandboxes/{}/secrets", { ...options, body });
  }

  /** Throws TimedOut unless something in the sandbox listens on the port in time. */
  async waitForPort(
    port: number,
    { signal, timeout = 30 }: Options<{ timeout?: number }> = {},
  ): Promise<void> {
    const api = this.#api.at(this.id, `${port}`);
    await api.call("GET /sandboxes/{}/ports/{}", { query: { timeout }, signal });
  }

  /** Makes a URL for the server on `port`. With `ttl: null` it lasts as long as the sandbox. */
  preview(
    port: number,
    { signal, ...rest }: Options<wire.PreviewSpec, "port"> = {},
  ): Promise<Preview> {
    const body = { ...rest, port };
    const request = async () =>
      toPreview(this.#api, await this.#api.call("POST /sandboxes/{}/previews", { body }));
    return undoOnAbort(signal, request, (preview) => preview.revoke());
  }

  /** Forwards a port of this machine's loopback to the sandbox's `port`, until it is closed. */
  forward(port: number, options?: ForwardOptions): Promise<Forward> {
    return forward(this.#api.transport, this.id, port, options);
  }

  /** A private preview of the editor on the folder `path`. Whoever has its URL has a shell. */
  ide({ signal, ...body }: Options<wire.IdeSpec> = {}): Promise<Preview> {
    const request = async () =>
      toPreview(this.#api, await this.#api.call("POST /sandboxes/{}/ide", { body }));
    return undoOnAbort(signal, request, (preview) => preview.revoke());
  }

  async previews(options?: CallOptions): Promise<Preview[]> {
    const { items } = await this.#api.call("GET /sandboxes/{}/previews", options);
    return Promise.all(items.map((info) => toPreview(this.#api, info)));
  }

  // Debugging

  /** Starts a Python program. A breakpoint is `[path, line]`, or `[path, line, condition]`. */
  debug(cmd: Cmd, options?: DebugOptions): Promise<DebugSession> {
    return debug(this.#api, this.id, cmd, options);
  }

  /** A session that is there already, such as a fork's copy of its parent's. */
  debugSession(id: string): DebugSession {
    return new DebugSession(this.#api, this.id, id);
  }

  // Editing and searching

  /**
   * Applies a unified diff, a `*** Begin Patch`, SEARCH/REPLACE blocks or a lazy edit, to all its
   * files or none. Throws EditConflict if it matches no place or several.
   */
  edit(
    update: string,
    { signal, ...rest }: Options<wire.Edit, "update"> = {},
  ): Promise<wire.EditResult> {
    const body = { ...rest, update };
    return this.#api.call("POST /sandboxes/{}/edit", { body, once: true, signal });
  }

  /** Runs the steps in one request, and stops at the first failure, which `rollback` undoes. */
  batch<const Steps extends readonly Step[]>(
    steps: Steps,
    options: BatchOptions = {},
  ): Promise<BatchResult<Steps>> {
    return batch(this.#api, steps, options);
  }

  /** The lines that have `pattern`, which is plain text unless `regex` is set. */
  async grep(
    pattern: string,
    {
      signal,
      glob,
      ...rest
    }: Options<wire.GrepSpec, "pattern" | "glob"> & { glob?: string | readonly string[] } = {},
  ): Promise<Hits> {
    const body = { ...rest, pattern, glob: toList(glob) };
    return toHits(await this.#api.call("POST /sandboxes/{}/grep", { body, signal }));
  }

  /** The files that match. Patterns are written as in `.gitignore`, and may have braces. */
  async glob(
    pattern: string | readonly string[],
    { signal, ...rest }: Options<wire.GlobSpec, "patterns"> = {},
  ): Promise<string[] & { truncated: boolean }> {
    const body = { ...rest, patterns: toList(pattern) ?? [] };
    const { paths, truncated } = await this.#api.call("POST /sandboxes/{}/glob", { body, signal });
    return Object.assign(paths, { truncated });
  }

  /** The functions, classes and other passages that best suit some words, best first. */
  async search(
    query: string,
    { signal, ...rest }: Options<wire.SearchSpec, "query"> = {},
  ): Promise<Hits> {
    const body = { ...rest, query };
    return toHits(await this.#api.call("POST /sandboxes/{}/search", { body, signal }));
  }

  /** The definitions in a file, or in all files of a folder. */
  async outline(
    path: string,
    { signal, ...rest }: Options<wire.OutlineSpec, "path"> = {},
  ): Promise<Hits> {
    const body = { ...rest, path };
    return toHits(await this.#api.call("POST /sandboxes/{}/outline", { body, signal }));
  }

  /** Where a name such as `send` or `Client.send` is defined. */
  async definitions(
    name: string,
    { signal, ...rest }: Options<wire.SymbolSpec, "name"> = {},
  ): Promise<Hits> {
    const body = { ...rest, name };
    return toHits(await this.#api.call("POST /sandboxes/{}/definitions", { body, signal }));
  }

  /** The lines that use the name's last part, outside its definitions, comments and strings. */
  async uses(
    name: string,
    { signal, ...rest }: Options<wire.SymbolSpec, "name"> = {},
  ): Promise<Hits> {
    const body = { ...rest, name };
    return toHits(await this.#api.call("POST /sandboxes/{}/uses", { body, signal }));
  }

  /** A map of the files and the code that best suits `query`, as Markdown. */
  async packContext(
    query = "",
    { signal, ...rest }: Options<wire.PackSpec, "query"> = {},
  ): Promise<string> {
    const body = { ...rest, query };
    return (await this.#api.call("POST /sandboxes/{}/pack-context", { body, signal })).text;
  }

  // Tools for models

  /** This sandbox as tools for Anthropic's or OpenAI's tool calling. */
  tools<Dialect extends keyof Definitions>(dialect: Dialect): Tools<Dialect> {
    return tools(this.#api, this.id, this.#template, dialect);
  }

  /** The same tools, for the `tools` option of the Vercel AI SDK. */
  aiTools(): AiTools {
    return aiTools(this.#api, this.id, this.#template);
  }

  // Records, which can also be read after the sandbox has ended

  async artifacts(options?: CallOptions): Promise<Artifact[]> {
    const infos = await this.#api.list("GET /sandboxes/{}/artifacts", options);
    return infos.map((info) => toArtifact(this.#api, info));
  }

  /** Every outgoing connection that was tried, oldest first. */
  connections(options?: CallOptions): Promise<wire.Connection[]> {
    return this.#api.list("GET /sandboxes/{}/connections", options);
  }

  /** Files changed below `path` (by default the working folder), since the template or a snapshot. */
  changes({
    signal,
    since,
    ...rest
  }: Options<{
    since?: Snapshot | string;
    path?: string;
    gitignore?: boolean;
  }> = {}): Promise<wire.Changes> {
    const query = { ...rest, since: snapshotId(since) };
    return this.#api.call("GET /sandboxes/{}/changes", { query, signal });
  }

  usage(options?: CallOptions): Promise<wire.Usage> {
    return this.#api.call("GET /sandboxes/{}/usage", options);
  }

  /** Writes the signed zip to the local file `path`. */
  async evidence(path: LocalPath, options?: CallOptions): Promise<void> {
    await host.saveFile(path, this.streamEvidence(options));
  }

  /** The signed zip, in pieces as they arrive. */
  streamEvidence(options?: CallOptions): AsyncGenerator<Uint8Array, void> {
    return this.#api.stream("GET /sandboxes/{}/evidence", options);
  }

  /** Deletes an ended sandbox's records, except for its usage and its snapshots. */
  async erase(options?: CallOptions): Promise<void> {
    await this.#api.call("DELETE /sandboxes/{}/record", options);
  }
}

export class Sandboxes {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Starts a sandbox from `template` (by default `base`), `image` or `snapshot`. */
  create({ signal, snapshot, ...rest }: CreateOptions = {}): Promise<Sandbox> {
    const body = { ...rest, snapshot: snapshotId(snapshot) };
    const request = async () =>
      new Sandbox(this.#api, await this.#api.call("POST /sandboxes", { body }), true);
    return undoOnAbort(signal, request, (sandbox) => sandbox.kill());
  }

  /** Finds any sandbox by its id, or one that has not ended by its name. */
  async get(idOrName: string, options?: CallOptions): Promise<Sandbox> {
    const info = await this.#api.at(idOrName).call("GET /sandboxes/{}", options);
    return new Sandbox(this.#api, info, false);
  }

  /** Newest first. Includes ended sandboxes, unless `state` is given. */
  async list({ signal, state, metadata = {}, ...rest }: ListOptions = {}): Promise<Sandbox[]> {
    const labels = Object.entries(metadata).map(([key, value]) => `${key}=${value}`);
    const query = { ...rest, state: state && [state], metadata: labels };
    const infos = await this.#api.list("GET /sandboxes", { query, signal });
    return infos.map((info) => new Sandbox(this.#api, info, false));
  }
}
