/** Runs the commands that the parent process sends, and ends this process when the parent lets go. */
export function serve(commands) {
  process.on('disconnect', () => process.exit());
  process.on('message', async ([command, ...args]) => {
    try {
      process.send({ result: await commands[command](...args) });
    } catch (error) {
      process.send({ error: error?.stack ?? String(error) });
    }
  });
}
