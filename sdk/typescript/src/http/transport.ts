// Sends HTTP requests to the server, with retries.
import { host } from "#host";
import { type CallOptions, sleep } from "./abort.js";
import { HostNotReady, InvalidSetting, RateLimited, Unavailable } from "../generated/errors.js";
import type { Endpoint } from "../host.js";
import { errorOfReply, ServerUnreachable } from "./replies.js";
import type { Bytes } from "./streams.js";

// A restart of the server takes a few seconds, and over ten on a slow machine that is busy.
const RETRY_DELAYS = [0, 0.1, 0.4, 1, 1.5, 2, 2, 2, 3, 3];
const RETRIES_BEFORE_FIRST_ANSWER = 6; // fewer, since the address may be wrong
const MAX_RETRY_AFTER = 10;
const OUTAGE_MS = 15_000; // a limit in time too, since each refusal may be slow to come
const HOW_TO_START = "start one with `sandlot serve`, or set SANDLOT_URL and SANDLOT_API_KEY";

export interface ClientOptions {
  /** By default SANDLOT_URL, or else the server that runs on this machine. */
  url?: string | URL;
  /** By default SANDLOT_API_KEY, or else the local server's own key. */
  apiKey?: string;
}

export interface HttpRequest extends CallOptions {
  method: string;
  path: string;
  headers: Record<string, string>;
  content?: string | Uint8Array | Bytes;
  /** It is not safe to repeat, so it is retried only if it never left. */
  once?: boolean;
}

class NeverSent extends ServerUnreachable {}

function isStream(content: HttpRequest["content"]): content is Bytes {
  return typeof content === "object" && !(content instanceof Uint8Array);
}

function checkedUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : null;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.search || url.hash) {
    throw new InvalidSetting("the server's URL must look like http://HOST:PORT");
  }
  return url.href.replace(/\/+$/, "");
}

export class Transport {
  readonly #url: string | undefined;
  readonly #apiKey: string;
  #local: Endpoint | null = null;
  #hasAnswered = false;

  constructor({ url, apiKey }: ClientOptions) {
    const given = url?.toString() || host.variable("SANDLOT_URL");
    this.#url = given && checkedUrl(given);
    this.#apiKey = (apiKey || host.variable("SANDLOT_API_KEY") || "").trim();
    if (/[^ -~]/.test(this.#apiKey)) {
      throw new InvalidSetting("the API key has characters that no key has");
    }
  }

  async endpoint(signal?: AbortSignal): Promise<Endpoint> {
    if (this.#url) return { url: this.#url, apiKey: this.#apiKey };
    const local = (this.#local ??= await host.localServer(signal));
    if (local) return { url: local.url, apiKey: this.#apiKey || local.apiKey };
    const kind = this.#hasAnswered ? NeverSent : HostNotReady; // it may be restarting
    throw new kind("no Sandlot server is running here", HOW_TO_START);
  }

  /** Turns a failure of `fetch`, or of reading its reply, into the error to throw. */
  #failure(error: unknown, signal: AbortSignal | undefined): unknown {
    if (signal?.aborted) return signal.reason;
    this.#local = null; // a local server may come back on another port
    const { message, code } = ((error as Error).cause ?? error) as Error & { code?: string };
    const kind = code === "ECONNREFUSED" ? NeverSent : ServerUnreachable;
    const where = this.#url ?? "the local server";
    return new kind(`no answer from ${where}: ${message || code}`, null, { cause: error });
  }

  async #fetch({ method, path, headers, content, signal }: HttpRequest): Promise<Response> {
    const { url, apiKey } = await this.endpoint(signal);
    const source = isStream(content) ? content[Symbol.asyncIterator]() : undefined;
    let sourceFailure: { error: unknown } | undefined;
    const pull = async (controller: ReadableStreamDefaultController<Uint8Array>) => {
      const next = await source?.next().catch((error: unknown) => {
        sourceFailure = { error };
        throw error;
      });
      if (next && !next.done) controller.enqueue(next.value);
      else controller.close();
    };
    try {
      return await fetch(url + path, {
        method,
        headers: apiKey ? { ...headers, authorization: `Bearer ${apiKey}` } : headers,
        body: isStream(content) ? new ReadableStream({ pull }, { highWaterMark: 0 }) : content,
        duplex: "half",
        redirect: "manual",
        signal,
        ...host.fetchOptions,
      });
    } catch (error) {
      throw sourceFailure ? sourceFailure.error : this.#failure(error, signal);
    } finally {
      source?.return?.().catch(() => {}); // closes its files, if the server did not take it all
    }
  }

  async text(response: Response, signal: AbortSignal | undefined): Promise<string> {
    return response.text().catch((error: unknown) => {
      throw this.#failure(error, signal);
    });
  }

  async *bytes(response: Response, signal: AbortSignal | undefined): AsyncGenerator<Uint8Array> {
    const reader = (response.body as ReadableStream<Uint8Array>).getReader();
    try {
      for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
    } catch (error) {
      throw this.#failure(error, signal);
    } finally {
      await reader.cancel().catch(() => {});
    }
  }

  /** `read` is part of each attempt, so a reply that breaks off within it is retried too. */
  async send<T>(request: HttpRequest, read: (response: Response) => T | Promise<T>): Promise<T> {
    const { signal, once, content } = request;
    let giveUp: number | undefined;
    for (let attempt = 0; ; attempt++) {
      let delay = RETRY_DELAYS[attempt];
      let retryAfter = Infinity;
      let asksForRetry = false;
      try {
        const response = await this.#fetch(request);
        this.#hasAnswered = true;
        if (response.ok) return await read(response);
        if (response.status === 401) this.#local = null; // it may have been replaced
        retryAfter = Number(response.headers.get("retry-after") ?? 1);
        asksForRetry = response.headers.has("retry-after");
        throw errorOfReply(response.status, await this.text(response, signal));
      } catch (error) {
        if (!this.#hasAnswered && attempt >= RETRIES_BEFORE_FIRST_ANSWER) throw error;
        if (delay === undefined) throw error;
        let mayPass = error instanceof ServerUnreachable;
        if (error instanceof Unavailable && asksForRetry) {
          giveUp ??= performance.now() + OUTAGE_MS; // the server's database or blob store is away
          mayPass = performance.now() <= giveUp;
        }
        const repeatable = mayPass && !once;
        if (error instanceof RateLimited && retryAfter <= MAX_RETRY_AFTER) delay = retryAfter;
        else if (!repeatable && !(error instanceof NeverSent)) throw error;
        if (isStream(content)) throw error; // it cannot be read a second time
        await sleep(delay, signal);
      }
    }
  }
}
