import type { Annotations } from './language.js';

export const nccl: Annotations = {
  title: 'NCCL',
  functions: /^nccl/,
  constants: /^(nccl|NCCL_)/,
  status: { type: 'ncclResult_t', successes: 'ncclSuccess ncclInProgress', text: 'ncclGetErrorString' },
  initialisers: {
    ncclConfig_t: 'NCCL_CONFIG_INITIALIZER',
    ncclCollConfig_t: 'NCCL_COLLCONFIG_INITIALIZER',
    ncclSimInfo_t: 'NCCL_SIM_INFO_INITIALIZER',
    ncclEncryptionConfig_t: 'NCCL_ENCRYPTION_CONFIG_INITIALIZER',
  },
  renamed: { cudaStream_t: 'CUstream', cudaEvent_t: 'CUevent' },
  openEnums: 'ncclRedOp_t',
  sentinels: /^ncclNum/,
  handles: {
    // A communicator's kernels would otherwise wait on the GPU for ever after their thread has ended.
    ncclComm_t: { atExit: 'ncclCommAbort' },
    ncclWindow_t: { parent: 'ncclComm_t', endsWithParent: true },
    ncclRegistration: { parent: 'ncclComm_t', endsWithParent: true },
  },

  bound: `
    ncclGetVersion ncclGetErrorString ncclGetLastError ncclResetDebugInit ncclMemAlloc ncclMemFree ncclSetEncryption
    ncclGetUniqueId ncclCommGetUniqueId ncclCommInitRank ncclCommInitRankConfig ncclCommInitRankScalable ncclCommInitAll
    ncclCommSplit ncclCommShrink ncclCommGrow ncclCommFinalize ncclCommDestroy ncclCommAbort ncclCommRevoke
    ncclCommSuspend ncclCommResume ncclCommMemStats ncclCommGetAsyncError ncclCommCount ncclCommCuDevice ncclCommUserRank
    ncclCommRegister ncclCommDeregister ncclCommWindowRegister ncclCommWindowDeregister ncclWinGetUserPtr
    ncclRedOpCreatePreMulSum ncclRedOpDestroy ncclGroupStart ncclGroupEnd ncclGroupSimulateEnd
    ncclReduce ncclBcast ncclBroadcast ncclAllReduce ncclReduceScatter ncclAllGather ncclAlltoAll ncclGather ncclScatter
    ncclReduceConfig ncclBroadcastConfig ncclAllReduceConfig ncclReduceScatterConfig ncclAllGatherConfig
    ncclAlltoAllConfig ncclGatherConfig ncclScatterConfig ncclSend ncclRecv ncclPutSignal ncclSignal ncclWaitSignal
    ncclParamBind ncclParamGet ncclParamGetStr ncclParamGetParameter ncclParamDumpAll ncclParamGetI8 ncclParamGetI16
    ncclParamGetI32 ncclParamGetI64 ncclParamGetU8 ncclParamGetU16 ncclParamGetU32 ncclParamGetU64`,
  excluded: {
    'It returns a table that the library owns, which no annotation describes.': 'ncclParamGetAllParameterKeys',
  },

  hints: {
    '*.sendbuff recvbuff buff localbuff ptr outUserPtr': { address: true },
    '*.config': { role: 'in', optional: true },
    '*.stream': { optional: true },
    'ncclConfig_t ncclCollConfig_t ncclSimInfo_t ncclEncryptionConfig_t.size magic version': { role: 'hidden' },
    'ncclGetUniqueId ncclCommGetUniqueId.uniqueId': { role: 'out' },
    'ncclGetLastError.comm': { optional: true },
    'ncclCommGrow.comm uniqueId': { optional: true },
    'ncclCommInitAll.comm': { role: 'out', count: 'ndev' },
    'ncclCommInitAll.devlist': { count: 'ndev' },
    'ncclCommInitRankScalable.commIds': { role: 'in', count: 'nId' },
    'ncclCommShrink.excludeRanksList': { role: 'in', count: 'excludeRanksCount' },
    'ncclWaitSignal.signalDescs': { role: 'in', count: 'nDesc' },
    // On a communicator that does not block, a thread of NCCL's writes these when it is done.
    'ncclCommSplit ncclCommShrink ncclCommGrow.newcomm': { role: 'late' },
    'ncclCommWindowRegister.win': { role: 'late' },
    'ncclCommDestroy ncclCommAbort.comm': { releases: true },
    'ncclCommRegister.handle': { handle: 'ncclRegistration' },
    'ncclCommDeregister.handle': { handle: 'ncclRegistration', releases: true },
    'ncclCommWindowDeregister.win': { releases: true },
    // The scalar may be as wide as the widest datatype.
    'ncclRedOpCreatePreMulSum.scalar': { bytes: '8', address: true },
    'ncclGroupSimulateEnd.simInfo': { role: 'inout' },
    'ncclParamGet.out': { bytes: 'maxLen' },
  },
};
