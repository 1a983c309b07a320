/// <reference lib="esnext.disposable" preserve="true" />

export { Client } from "./client.js";
export { SandlotError } from "./error.js";
export * from "./generated/errors.js";
export { Sandbox } from "./sandbox/sandbox.js";

export type { CallOptions } from "./http/abort.js";
export type { Artifact } from "./sandbox/artifacts.js";
export type { BatchResult, Hits, Step } from "./sandbox/batch.js";
export type { Browser, BrowserFrame } from "./sandbox/browser.js";
export type { Desktop } from "./sandbox/desktop.js";
export type { Screen } from "./generated/api.js";
export type { Bundle, CellResult, CodeContext, RunCodeOptions } from "./sandbox/code.js";
export type { Cmd, Command, RunOptions, StartOptions, WaitOptions } from "./sandbox/commands.js";
export type { DebugOptions, DebugSession } from "./sandbox/debug.js";
export type { EventOptions } from "./sandbox/events.js";
export type { FileOptions, Files, SandboxFiles, Watch } from "./sandbox/files.js";
export type { ForwardOptions } from "./sandbox/forward.js";
export type { Forward } from "./host.js";
export type { Git } from "./sandbox/git.js";
export type { Job } from "./job-files.js";
export type { Lsp } from "./sandbox/lsp.js";
export type { Outcome } from "./jobs.js";
export type { Preview } from "./sandbox/previews.js";
export type { Chunk, Result } from "./sandbox/results.js";
export type { CreateOptions, ListOptions } from "./sandbox/sandbox.js";
export type { Service } from "./sandbox/service.js";
export type { Snapshot } from "./snapshots.js";
export type { BuildOptions, ImportOptions, PullOptions } from "./templates.js";
export type { AiTool, Picture, ToolName, ToolResult, Tools } from "./sandbox/tools.js";
export type { ClientOptions } from "./http/transport.js";
export type { Volume } from "./volumes.js";
export type {
  BrowserPage,
  BuildInfo,
  CellError,
  Changes,
  CollectError,
  CommandInfo,
  Connection,
  ConsoleMessage,
  DebugStop,
  Delivery,
  Diagnostic,
  Dialog,
  Download,
  Drained,
  EditResult,
  Entrypoint,
  Event,
  FileChange,
  FileEvent,
  FileInfo,
  GitBranch,
  GitCommit,
  GitDiff,
  GitHead,
  GitPull,
  GitPush,
  GitStatus,
  HealthCheck,
  Hit,
  JobInfo,
  KeyInfo,
  Limits,
  Location,
  Login,
  Metrics,
  Network,
  NodeInfo,
  NotebookResult,
  ProjectInfo,
  Pty,
  Resources,
  Revocation,
  RuntimeStatus,
  SandboxInfo,
  SavedJobInfo,
  SecretInfo,
  ServerStatus,
  ServiceInfo,
  StackFrame,
  Symbol,
  TemplateInfo,
  Usage,
  UsageReport,
  VolumeInfo,
  WebhookInfo,
} from "./generated/api.js";
