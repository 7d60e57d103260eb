//! A standard deviation that comes out as NaN. docs/candle-and-burn.md finds the line that makes it.

use candle_core::{Device, Result, Tensor};

fn main() -> Result<()> {
    let x = Tensor::new(&[10_002f32, 10_003.], &Device::new_cuda(0)?)?;
    // The two terms are so close that rounding decides the sign of their difference.
    let variance = (x.sqr()?.mean_all()? - x.mean_all()?.sqr()?)?;
    let deviation = variance.sqrt()?;
    let scaled = x.broadcast_div(&deviation)?;
    println!("{:?}", scaled.to_vec1::<f32>()?);
    Ok(())
}
