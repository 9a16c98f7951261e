import { wrap } from "./kvd1.js";

export default {
  /** Times `calls` gets or puts, one after the other, on the binding or on the wrapper. */
  async fetch(request, env) {
    const { plain, method, calls, value } = await request.json();
    const state = plain ? env.STATE : wrap(env);
    await state.get("session:warm:up");
    const began = performance.now();
    for (let n = 0; n < calls; n++) {
      await state[method](`session:u:s${n % 50}`, method === "put" ? `${value}${n}}` : "text");
    }
    return Response.json((performance.now() - began) / calls);
  },
};
