// Calls the API's routes, with the types that its OpenAPI file gives them.
import { type CallOptions, sleep } from "./abort.js";
import { fromWire, toWire } from "./codec.js";
import type { Routes } from "../generated/api.js";
import { InvalidRequest } from "../generated/errors.js";
import { errorOfReply, ServerUnreachable } from "./replies.js";
import type { Bytes } from "./streams.js";
import type { HttpRequest, Transport } from "./transport.js";

const RECONNECT_SECONDS = 0.1;
const PAGE_SIZE = 1000;

type Route = keyof Routes;
type Part<R extends Route, Name extends string> = R extends unknown
  ? Routes[R] extends Record<Name, infer Value>
    ? Value
    : never
  : never;
type Item<R extends Route> = Routes[R]["reply"] extends { items: (infer T)[] } ? T : never;

export interface Request<R extends Route> extends CallOptions, Pick<HttpRequest, "once"> {
  query?: Part<R, "query">;
  body?: Part<R, "body">;
  content?: Uint8Array | Bytes;
  headers?: Record<string, string>;
}

/** A call's options: a request's fields, less those that the call takes as arguments. */
export type Options<Fields, Given extends keyof Fields = never> = Omit<Fields, Given> & CallOptions;
export type Query<R extends Route> = Part<R, "query">;

export function newKey(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

function segment(id: unknown, slashes: boolean): string {
  const parts = typeof id === "string" ? id.split("/") : [];
  const isPath = parts.some((part) => ["", ".", ".."].includes(part));
  if (typeof id !== "string" || isPath || (parts.length > 1 && !slashes)) {
    throw new InvalidRequest(`${JSON.stringify(id)} is not an id`);
  }
  return encodeURIComponent(id);
}

function queryString(query: unknown): string {
  if (!query) return "";
  const pairs = Object.entries(toWire(query) as Record<string, string | string[] | null>)
    .flatMap(([name, value]) => [value ?? []].flat().map((item) => [name, `${item}`]))
    .map((pair) => pair as [string, string]);
  return pairs.length ? `?${new URLSearchParams(pairs).toString()}` : "";
}

export class Api {
  readonly transport: Transport;
  readonly #ids: readonly string[];

  constructor(transport: Transport, ids: readonly string[] = []) {
    this.transport = transport;
    this.#ids = ids;
  }

  /** The same server, with these values for the `{}` in a route. */
  at(...ids: string[]): Api {
    return new Api(this.transport, ids);
  }

  #prepare<R extends Route>(route: R, request: Request<R>): HttpRequest {
    const { query, body, content, once, signal } = request;
    const [method, template] = route.split(" ") as [string, string];
    const ids = [...this.#ids];
    const slashes = template.startsWith("/templates/"); // as in an image's name
    const path = `/v1${template.replace(/\{\}/g, () => segment(ids.shift(), slashes))}${queryString(query)}`;
    const headers = {
      ...(method === "POST" && { "idempotency-key": newKey() }),
      ...(body && { "content-type": "application/json" }),
      ...request.headers,
    };
    const json = body && JSON.stringify(toWire(body));
    return { method, path, headers, content: json ?? content, once, signal };
  }

  async call<R extends Route>(route: R, request: Request<R> = {}): Promise<Routes[R]["reply"]> {
    return fromWire(await this.json(this.#prepare(route, request))) as Routes[R]["reply"];
  }

  json(request: HttpRequest): Promise<unknown> {
    return this.transport.send(request, async (response) => {
      const text = await this.transport.text(response, request.signal);
      try {
        return text ? (JSON.parse(text) as unknown) : null;
      } catch {
        throw errorOfReply(response.status, text);
      }
    });
  }

  /** The items of every page. */
  async list<R extends Route>(route: R, request: Request<R> = {}): Promise<Item<R>[]> {
    const items: Item<R>[] = [];
    const query: Record<string, unknown> = { ...request.query, limit: PAGE_SIZE };
    do {
      const reply = await this.call(route, { ...request, query: query as Query<R> });
      const page = reply as { items: Item<R>[]; nextCursor: string | null };
      items.push(...page.items);
      query.cursor = page.nextCursor;
    } while (query.cursor);
    return items;
  }

  /** Resolves once the server has accepted the request. */
  async open<R extends Route>(route: R, request: Request<R> = {}): Promise<Bytes> {
    return this.transport.send(this.#prepare(route, request), (response) =>
      this.transport.bytes(response, request.signal),
    );
  }

  async *stream<R extends Route>(
    route: R,
    request: Request<R> = {},
  ): AsyncGenerator<Uint8Array, void> {
    yield* await this.open(route, request);
  }

  /**
   * One stream after another, for ever, also through restarts of the server. A broken one just ends.
   * Each sends `request` anew, so the caller keeps its position there.
   */
  async *reconnecting<R extends Route>(route: R, request: Request<R>): AsyncGenerator<Bytes> {
    for (;;) {
      yield untilBroken(await this.open(route, request));
      await sleep(RECONNECT_SECONDS, request.signal);
    }
  }
}

async function* untilBroken(source: Bytes): Bytes {
  try {
    yield* source;
  } catch (error) {
    if (!(error instanceof ServerUnreachable)) throw error;
  }
}
