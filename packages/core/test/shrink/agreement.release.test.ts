// The seeds that `npm test` leaves out. TUTTI_TEST_SCHEDULES sets where they end.
import { EVERYDAY_SEEDS, simulationTests } from './simulations.js';

simulationTests(EVERYDAY_SEEDS, Number(process.env.TUTTI_TEST_SCHEDULES ?? 600));
