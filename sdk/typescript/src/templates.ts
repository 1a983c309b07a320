import { host } from "#host";
import { type CallOptions, stopOnAbort, undoOnAbort } from "./http/abort.js";
import type { Api, Options } from "./http/api.js";
import type { OnText } from "./sandbox/commands.js";
import type { BuildInfo, BuildSpec, TemplateInfo } from "./generated/api.js";
import { SENT_DOCKERFILE } from "./generated/fields.js";
import type { LocalPath } from "./host.js";
import { errorFrom } from "./http/replies.js";
import { type Bytes, events } from "./http/streams.js";

export interface LogOptions extends CallOptions {
  onLog?: OnText;
}

export type BuildOptions = LogOptions &
  Omit<BuildSpec, "name" | "source" | "image" | "dockerfile"> & { dockerfile?: LocalPath };
export type PullOptions = Omit<BuildOptions, "dockerfile" | "args" | "target" | "cache" | "labels">;
export type ImportOptions = Omit<PullOptions, "login"> & Pick<BuildSpec, "image">;

/** `pull`, `import` and `build` resolve when the template is ready. An abort cancels the build. */
export class Templates {
  readonly #api: Api;

  constructor(api: Api) {
    this.#api = api;
  }

  /** Makes a template of an image. Always asks the registry what the tag points to now. */
  pull(name: string, image: string, options?: PullOptions): Promise<BuildInfo> {
    return this.#run({ ...options, name, source: "image", image });
  }

  /** Makes a template of a `docker save` or OCI archive, or a root's tar. `image` picks among several. */
  async import(name: string, archive: LocalPath, options?: ImportOptions): Promise<BuildInfo> {
    const { content } = await host.openFile(archive);
    return this.#run({ ...options, name, source: "archive" }, content);
  }

  /** Builds a local folder's Dockerfile. */
  async build(name: string, folder: LocalPath, options: BuildOptions = {}): Promise<BuildInfo> {
    const context = await host.packBuildContext(folder, options.dockerfile);
    return this.#run(
      { ...options, name, source: "dockerfile", dockerfile: SENT_DOCKERFILE },
      context,
    );
  }

  async #run({ signal, onLog, ...body }: BuildSpec & LogOptions, content?: Bytes) {
    const cancel = ({ id }: BuildInfo) => this.#api.at(id).call("POST /builds/{}/cancel");
    const build = await undoOnAbort(signal, () => this.#api.call("POST /builds", { body }), cancel);
    const finish = async () => {
      if (content) await this.#api.at(build.id).call("PUT /builds/{}/input", { content, signal });
      return this.follow(build.id, { onLog, signal });
    };
    const ended = await stopOnAbort(signal, finish, () => cancel(build));
    if (ended.error) throw errorFrom(ended.error);
    return ended;
  }

  /** Passes a build's log to `onLog` from its start, and resolves with the ended build. */
  async follow(buildId: string, { onLog, signal }: LogOptions = {}): Promise<BuildInfo> {
    const query = { after: 0 };
    const api = this.#api.at(buildId);
    for await (const stream of api.reconnecting("GET /builds/{}/log", { query, signal })) {
      for await (const [name, data] of events(stream)) {
        if (name === "end") return data as BuildInfo;
        if (name !== "log") continue;
        const { text, end } = data as { text: string; end: number };
        query.after = end;
        await onLog?.(text);
      }
    }
    throw new Error("unreachable");
  }

  /** Newest first. */
  builds({ signal, ...query }: Options<{ name?: string }> = {}): Promise<BuildInfo[]> {
    return this.#api.list("GET /builds", { query, signal });
  }

  get(name: string, options?: CallOptions): Promise<TemplateInfo> {
    return this.#api.at(name).call("GET /templates/{}", options);
  }

  async list(options?: CallOptions): Promise<TemplateInfo[]> {
    return (await this.#api.call("GET /templates", options)).items;
  }

  /** Moves `tag` to the version that NAME, NAME:TAG or NAME@VERSION stands for. */
  tag(reference: string, tag: string, options?: CallOptions): Promise<TemplateInfo> {
    return this.#api.at(reference).call("POST /templates/{}/tags", { ...options, body: { tag } });
  }

  setPool(name: string, size: number, options?: CallOptions): Promise<TemplateInfo> {
    return this.#api.at(name).call("PUT /templates/{}/pool", { ...options, body: { size } });
  }

  /** NAME deletes all versions, NAME@VERSION one, and NAME:TAG only the tag. */
  async delete(reference: string, options?: CallOptions): Promise<void> {
    await this.#api.at(reference).call("DELETE /templates/{}", options);
  }
}
