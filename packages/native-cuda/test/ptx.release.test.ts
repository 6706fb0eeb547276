import { ptxasTests } from './ptxas.js';

ptxasTests([75, 80, 86, 89]);
