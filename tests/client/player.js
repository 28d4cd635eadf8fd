// Renders what a Player makes of a script, as fast as possible and the same every time.

/** A step is [seconds, action], where an action is a count of samples, "rest", "mark" or "stop". */
async ({ url, steps, seconds, rate, pcm }) => {
  const { Player } = await import(url);
  const context = new OfflineAudioContext(1, seconds * rate, rate);
  const player = new Player(context);
  const [delays, marks] = [[], []];
  let at = 0;
  for (const [time, due] of Map.groupBy(steps, ([time]) => time)) {
    context.suspend(time).then(async () => {
      await new Promise((resolve) => setTimeout(resolve)); // for `ended` events
      for (const [, action] of due) {
        if (action === "mark") player.whenPlayed(() => marks.push(context.currentTime));
        else if (typeof action === "string") player[action]();
        else player.push(Int16Array.from(pcm.slice(at, (at += action))));
      }
      delays.push(player.delayS);
      context.resume();
    });
  }
  const samples = (await context.startRendering()).getChannelData(0);
  return { samples: JSON.stringify([...samples]), delays, marks, underruns: player.underruns };
}
