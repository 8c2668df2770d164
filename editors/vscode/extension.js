// Starts `iql lsp`, and starts it again when its settings change.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

/** @type {LanguageClient | undefined} */
let client;

/** @param {vscode.FileSystemWatcher} watcher */
async function start(watcher) {
  const settings = vscode.workspace.getConfiguration("iql");
  const command = settings.get("path", "iql");
  const remoteSources = vscode.workspace.isTrusted && settings.get("remoteSources", false);
  await deactivate();
  // Windows looks for a program in the current folder first, and the workspace may be a stranger's.
  const server = { command, args: ["lsp"], options: { cwd: __dirname } };
  client = new LanguageClient("iql", "IQL", server, {
    documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "iql" })),
    initializationOptions: { remoteSources },
    synchronize: { fileEvents: watcher },
  });
  await client.start();
}

/** @param {vscode.ExtensionContext} context */
async function activate(context) {
  const watcher = vscode.workspace.createFileSystemWatcher(
    "**/*.{iql,path,sql,csv,tsv,json,jsonl,xml,xlsx,parquet,xsd,xslt,xrl}",
  );
  context.subscriptions.push(
    watcher,
    vscode.workspace.onDidGrantWorkspaceTrust(() => start(watcher)),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("iql") && start(watcher)),
  );
  await start(watcher);
}

async function deactivate() {
  if (client?.isRunning()) {
    await client.stop();
  }
}

module.exports = { activate, deactivate };
